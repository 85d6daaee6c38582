package vm

import (
	"encoding/binary"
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
)

var byteClasses = func() (classes [256]uint8) {
	for c := ' '; c <= '~'; c++ {
		classes[c] = printableASCII
		if c != '"' && c != '\\' {
			classes[c] |= jsonPlain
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

// isNormalReader reports whether text is surely a reader in normal form: printable ASCII with no capital,
// which is no group and is longer than the name of any level. It tests eight bytes at a time.
func isNormalReader(text string) bool {
	const each = 0x0101010101010101
	last := len(text) - 8
	if last < 1 || text[0] == groupTag {
		return false
	}
	odd := func(at int) uint64 {
		word := binary.LittleEndian.Uint64([]byte(text[at : at+8]))
		capitals := (word + each*(0x80-'A')) &^ (word + each*(0x7f-'Z'))
		return word | (word - each*' ') | (word + each) | capitals
	}
	others := odd(0) | odd(last)
	for at := 8; at < last; at += 8 {
		others |= odd(at)
	}
	return others&(each*0x80) == 0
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
