package vm

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Classes of bytes.
const (
	printableASCII = 1 << iota
	jsonPlain      // stands for itself in a JSON string
	normalASCII    // stands for itself in a reader, and is no @
)

var byteClasses = func() (classes [256]uint8) {
	for c := ' '; c <= '~'; c++ {
		classes[c] = printableASCII
		if c != '"' && c != '\\' {
			classes[c] |= jsonPlain
		}
		if c < '@' || c > 'Z' {
			classes[c] |= normalASCII
		}
	}
	return classes
}()

// span returns how many bytes at the start of text are of a class.
func span(text string, class uint8) int {
	classes, rest := &byteClasses, text
	for len(rest) > 4 && classes[rest[0]]&classes[rest[1]]&classes[rest[2]]&classes[rest[3]]&class != 0 {
		rest = rest[4:]
	}
	for i := range len(rest) {
		if classes[rest[i]]&class == 0 {
			return len(text) - len(rest) + i
		}
	}
	return len(text)
}

// isNormalAddress reports whether text is a reader with one @ that needs no respelling.
func isNormalAddress(text string) bool {
	at := span(text, normalASCII)
	return at > 0 && at < len(text) && text[at] == '@' && span(text[at+1:], normalASCII) == len(text)-at-1
}

// printable reports whether text is not empty, and is UTF-8 with no control character.
func printable(text string) bool {
	rest := text[span(text, printableASCII):]
	return text != "" && (rest == "" || utf8.ValidString(rest) && !strings.ContainsFunc(rest, unicode.IsControl))
}

// AppendBrief appends text for a message: on one line, and cut short if it is long.
func AppendBrief(dst []byte, text string) []byte {
	const longest = 120
	if len(text) <= longest && span(text, printableASCII) == len(text) {
		return append(dst, text...)
	}
	for i, r := range text {
		if i >= longest {
			return append(dst, "…"...)
		}
		if r < ' ' || r == 0x7f {
			r = ' '
		}
		dst = append(dst, string(r)...)
	}
	return dst
}

// Visible spells out the characters with which an agent could hide or reorder what a person reads.
func Visible(text string) string {
	var out strings.Builder
	for _, r := range text {
		if r == '\n' || unicode.IsGraphic(r) && !unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point) {
			out.WriteRune(r)
			continue
		}
		// As in JSON, so that a string still reads as the same one.
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}
