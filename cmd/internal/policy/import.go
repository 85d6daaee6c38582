package policy

import (
	"fmt"
	"slices"

	"github.com/appa-lang/appa/compiler"
	"github.com/appa-lang/appa/lang"
)

// Import prints a TOML policy in our language, and compiles the text to be sure of it.
func (l *Loaded) Import() ([]byte, error) {
	original := l.Source
	if original == nil {
		return nil, fmt.Errorf("%s is a compiled policy", l.Paths[0])
	}
	text := lang.Format(original.Root)
	options := Options()
	options.ReadFile = func(string) ([]byte, error) { return text, nil }
	converted, diags := compiler.Compile(Default, options)
	if converted == nil {
		return nil, fmt.Errorf("the converted policy does not compile:\n%v", diags)
	}
	// In our language built-in batteries feed the levels unless this line is there; in TOML they never do.
	if a, b := original.Tables, converted.Tables; !slices.Equal(a.Self, b.Self) || !slices.Equal(a.Internal, b.Internal) {
		text = fmt.Appendf(text, "\n%s\n", lang.Text(new(lang.Unsourced)))
	}
	return text, nil
}
