// Package view reads text as a path, a URL or a list of addresses.
//
// Text that two tools could read differently is reported as unreadable, so
// that every branch of a rule applies. Ordinary text allocates nothing.
package view

import (
	"bytes"
	"strings"
)

// A longer or deeper path is not read, as each folder on its way would be looked up by its whole name.
const (
	maxPath    = 8 << 10
	maxFolders = 256
)

// AppendPath appends path joined to cwd or home and, if clean is set, without
// ".", ".." and repeated slashes. With no cwd a relative path stays relative.
func AppendPath(dst []byte, path, cwd, home string, clean bool) ([]byte, bool) {
	// Some tools trim a path, expand a variable or take a file URL; others do not.
	if path == "" || path[0] == '$' || strings.TrimSpace(path) != path || strings.IndexByte(path, 0) >= 0 ||
		len(path) > 5 && strings.EqualFold(path[:5], "file:") {
		return dst, false
	}
	start := len(dst)
	switch {
	case path[0] == '~':
		if home == "" || len(path) > 1 && path[1] != '/' {
			return dst, false
		}
		dst, path = append(dst, home...), path[1:]
	case path[0] != '/' && cwd != "":
		dst = append(append(dst, cwd...), '/')
	}
	dst = append(dst, path...)
	if clean && !plainlyClean(dst[start:]) {
		dst = dst[:start+cleanInPlace(dst[start:])]
	}
	if whole := dst[start:]; clean && len(whole) > 2*maxFolders && (len(whole) > maxPath || bytes.Count(whole, []byte{'/'}) > maxFolders) {
		return dst[:start], false
	}
	return dst, true
}

// plainlyClean reports whether no segment is empty or starts with a dot, as in most paths.
func plainlyClean(p []byte) bool {
	for i := 1; i < len(p); i++ {
		if p[i-1] == '/' && p[i]|1 == '/' { // '.' is '/' without its last bit
			return false
		}
	}
	return p[0] != '.' && p[len(p)-1] != '/'
}

// cleanInPlace is path.Clean without a new string. It returns the new length of p, which is not empty.
func cleanInPlace(p []byte) int {
	root := 0
	if p[0] == '/' {
		root = 1
	}
	end, floor := root, root // ".." removes nothing before floor
	for rest := p; len(rest) > 0; {
		var segment []byte
		segment, rest, _ = bytes.Cut(rest, []byte{'/'})
		up := string(segment) == ".."
		switch {
		case len(segment) == 0 || string(segment) == ".":
		case up && end > floor:
			end = max(floor, bytes.LastIndexByte(p[:end], '/'))
		case up && root == 1:
		default:
			if end > root {
				p[end] = '/'
				end++
			}
			end += copy(p[end:], segment)
			if up {
				floor = end
			}
		}
	}
	if end == 0 {
		p[0], end = '.', 1
	}
	return end
}

func appendLower(dst []byte, ascii string) []byte {
	for _, c := range []byte(ascii) {
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		dst = append(dst, c)
	}
	return dst
}

func isDigit(c byte) bool  { return '0' <= c && c <= '9' }
func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }

// madeOf reports whether text holds only ASCII letters, digits and the bytes of extra.
func madeOf(text, extra string) bool {
	for _, c := range []byte(text) {
		if !isLetter(c) && !isDigit(c) && strings.IndexByte(extra, c) < 0 {
			return false
		}
	}
	return true
}

func isControl(r rune) bool { return r < ' ' || r == 0x7f }
