package vm

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// member returns the argument that a rule reads, and denies the call if it is also or only there in another letter case.
// Go's and .NET's usual decoders ignore case, so a tool could act on "BCC" or "Repo" while the rule saw "bcc" or "repo".
func (m *Machine) member(object Value, name string) (found Value) {
	if object.Kind() != KindObject || name == "" {
		return object.Get(name)
	}
	const lower = 'a' - 'A'
	a, n := object.args, object.node()
	for _, index := range a.members[n.start:n.end] {
		switch key := a.nodes[index].key; {
		case key == "" || key[0]|lower != name[0]|lower && key[0] < utf8.RuneSelf:
		case key == name:
			found = Value{a, index}
		default:
			m.denyOtherCase(key, name)
		}
	}
	return found
}

func (m *Machine) denyOtherCase(key, name string) {
	if len(m.contract.Denials) == 0 && strings.EqualFold(key, name) {
		m.deny(m.contract.Site, fmt.Sprintf("a tool could take %q for the argument %q; spell it so, and only once", key, name), true)
	}
}
