package vm_test

import (
	"testing"

	"github.com/appa-lang/appa/vm"
)

func TestVisibleSpellsHiddenCharactersAsJSONDoes(t *testing.T) {
	const text, want = "é😀\u202e\U000e0041\U000e0100\ufe01\u3164", `é😀\u202e\udb40\udc41\udb40\udd00\ufe01\u3164`
	if got := vm.Visible(text); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
