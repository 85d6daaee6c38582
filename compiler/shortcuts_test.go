package compiler_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/appa-lang/appa/vm"
)

// A space after the brace keeps arguments from being read as flat, and a trace turns the other short cuts off.
func TestShortCutsChangeNoContract(t *testing.T) {
	p := load(t, `
		tool mcp/s/one { if $path in ["/a/*"] { deny }  if $to not in ["*@x.io"] { requires attention look }  requires audience contains $to }
		tool mcp/s/two { if $path not in ["*b"] { effect e } else { requires trust trusted }  requires audience contains emails($to) }`)
	quick, slow := vm.Machine{}, vm.Machine{Trace: func(vm.TraceEvent) {}}
	recipients := []string{"ana@x.io", "ana.lovelace@x.io", "Ana.Lovelace@X.io", "a.very.long.name.of.Someone@x.io", "internal", "@finance-team", "slack:U012345", "a@x.io, b@x.io", ""}
	for seed := range uint64(5000) {
		d := dice{rand.New(rand.NewPCG(seed, 0))}
		var members []string
		for _, key := range []string{"path", "to", pick(d, "Path", "TO", "pith", "subject", "", "x", "y", "z")} {
			if d.IntN(8) > 0 {
				members = append(members, fmt.Sprintf("%q:%q", key, pick(d, "/a/b", "/b", pick(d, recipients...), pick(d, recipients...))))
			}
		}
		d.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
		tool, rest := pick(d, "mcp/s/one", "mcp/s/two"), strings.Join(members, ",")+"}"
		if got, want := contractOf(t, &quick, p, tool, "{"+rest), contractOf(t, &slow, p, tool, "{ "+rest); !slices.Equal(got, want) {
			t.Fatalf("%s {%s\n got %q\nwant %q", tool, rest, got, want)
		}
	}
}
