package vm

import "testing"

func TestNormalReaderIsOneThatNeedsNoRespelling(t *testing.T) {
	const address = "ana.lovelace@mail.example.com"
	for c := range 256 {
		for at := range len(address) {
			text := address[:at] + string([]byte{byte(c)}) + address[at+1:]
			want := ' ' <= c && c <= '~' && (c < 'A' || c > 'Z') && text[0] != groupTag
			atom, _ := ParseAtom(text)
			if got := isNormalReader(text); got != want || got && atom != Atom(string(readerTag)+text) {
				t.Fatalf("%q: %t, as the atom %q", text, got, atom)
			}
		}
	}
	if isNormalReader("internal") {
		t.Error("a level passes for a reader")
	}
}
