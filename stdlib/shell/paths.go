package shell

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"mvdan.cc/sh/v3/pattern"

	"github.com/appa-lang/appa/stdlib/shell/disk"
	"github.com/appa-lang/appa/stdlib/shell/program"
)

// maxListings is how many characters there are to stand for listings.
const maxListings = 1000

// listing is the file names that a command such as find prints.
type listing struct {
	walks    []disk.Walk
	cwd      string
	relative bool // the names mean something else in another folder
}

// remember returns the word that stands for a listing.
func (r *reader) remember(l listing) string {
	index := slices.IndexFunc(r.listings, func(other listing) bool {
		return l.cwd == other.cwd && l.relative == other.relative && slices.EqualFunc(l.walks, other.walks, func(a, b disk.Walk) bool {
			return a.Root == b.Root && a.Skip == b.Skip && slices.Equal(a.Names, b.Names)
		})
	})
	if index < 0 {
		if index = len(r.listings); index == maxListings || len(l.walks) == 0 {
			return program.Any
		}
		r.listings = append(r.listings, l)
	}
	return string(program.FirstListing + rune(index))
}

// listed returns the walks that a word stands for, if it is a listing that still means the same files.
func (r *reader) listed(word string, s state) ([]disk.Walk, bool) {
	mark, _ := utf8.DecodeRuneInString(word)
	if index := int(mark - program.FirstListing); isListing(word) && index < len(r.listings) {
		l := r.listings[index]
		walks := slices.Clone(l.walks)
		for i := range walks {
			walks[i].Words = s.cwd
		}
		return walks, r.spend(len(walks)*stepCost) && (!l.relative || l.cwd == s.cwd)
	}
	return nil, false
}

func isStream(name string) bool {
	return strings.HasPrefix(name, "/dev/") && (name == "/dev/null" || name == "/dev/tty" || name == "/dev/zero" || name == "/dev/urandom" ||
		name == "/dev/stdin" || name == "/dev/stdout" || name == "/dev/stderr" || isNumber(strings.TrimPrefix(name, "/dev/fd/")))
}

// paths returns the paths that a word may name.
func (r *reader) paths(word string, s state) []string {
	if word == "" || word == "-" || isStream(word) {
		return nil
	}
	name := r.join(s, word)
	if !program.Marked(name) {
		return []string{name}
	}
	sample := strings.ReplaceAll(name, program.Number, "0")
	if program.Marked(sample) {
		return []string{unknown}
	}
	// The number may be that of a file that is there, and the command that makes it may fail and print nothing.
	paths := []string{sample}
	if bare := strings.ReplaceAll(name, program.Number, ""); strings.HasSuffix(name, program.Number) && !strings.HasSuffix(bare, "/") {
		paths = append(paths, bare)
	}
	glob := strings.ReplaceAll(pattern.QuoteMeta(name, 0), program.Number, "[0-9]*")
	matches, known := r.askList(disk.Glob, disk.Pattern{Dir: "/", Text: glob})
	if !known {
		return append(paths, unknown)
	}
	return append(paths, matches...)
}

// read reads the file that a word names.
func (r *reader) read(word string, s state) {
	if walks, isListed := r.listed(word, s); isListed {
		for _, walk := range walks {
			r.readTree(walk)
		}
		return
	}
	for _, name := range r.paths(word, s) {
		a := access{path: name}
		if r.stat(name) == directory {
			a.kind = folder
		}
		r.accesses = append(r.accesses, a)
	}
}

// readTree reads the files that a walk selects.
func (r *reader) readTree(walk disk.Walk) {
	kind := r.stat(walk.Root)
	if kind == regular || kind == missing || program.Marked(walk.Root) {
		r.accesses = append(r.accesses, access{path: walk.Root})
		return
	}
	r.accesses = append(r.accesses, access{kind: folder, path: walk.Root})
	walk.Follow = walk.Skip == 0
	for _, name := range r.witnesses(walk) {
		r.accesses = append(r.accesses, access{path: name})
	}
	r.carry(walk)
}

func (r *reader) witnesses(walk disk.Walk) []string {
	walk.Prune = r.programs.Prune
	if names, known := r.askList(disk.Witnesses, walk); known {
		return names
	}
	return []string{unknown}
}

// carry brings the labels of the files that a walk selects.
func (r *reader) carry(walk disk.Walk) {
	for _, name := range r.cover(walk) {
		r.accesses = append(r.accesses, access{kind: carried, path: name})
	}
}

func (r *reader) cover(walk disk.Walk) []string {
	if walk.Skip != 0 || len(walk.Names) > 0 {
		if names, known := r.askList(disk.Cover, walk); known {
			return names
		}
	}
	return []string{walk.Root}
}

// write changes the file that a word names. With data, the file then holds something of the trajectory's.
func (r *reader) write(word string, s state, data bool) {
	if walks, isListed := r.listed(word, s); isListed {
		for _, walk := range walks {
			r.changeTree(walk)
			if data {
				r.writePaths(r.cover(walk), true)
			}
		}
		return
	}
	// Such a file is some descriptor of the shell's, which may lead anywhere.
	if isStream(word) && word != "/dev/null" {
		r.effects++
	}
	if r.writePaths(r.paths(word, s), data); data {
		r.labelNumbered(word, s)
	}
}

// labelNumbered writes the folder around a path that holds a number, as the label of a sample would miss the real name.
func (r *reader) labelNumbered(word string, s state) {
	if before, _, numbered := strings.Cut(r.join(s, word), program.Number); numbered && !isStream(word) && !program.Marked(before) {
		r.act("write", "path", path.Dir(before+"0"), "data", yes)
	}
}

func (r *reader) writePaths(paths []string, data bool) {
	for _, name := range paths {
		r.act("write", "path", name, "data", truth(data))
		if r.written = append(r.written, path.Clean(name)); data {
			r.filled = append(r.filled, path.Clean(name))
		}
		r.effects++
	}
}

// wrote reports whether the command has written a path that holds text.
func (r *reader) wrote(text string) bool {
	r.spend(len(r.written))
	return slices.ContainsFunc(r.written, func(name string) bool { return strings.Contains(name, text) || program.Marked(name) })
}

// changeTree removes, moves or changes all that a walk selects.
func (r *reader) changeTree(walk disk.Walk) {
	r.writePaths([]string{walk.Root}, false)
	if kind := r.stat(walk.Root); kind == directory || kind == unseen {
		r.writePaths(r.witnesses(walk), false)
	}
	if len(walk.Names) == 0 && walk.Skip == 0 {
		r.changePlaces(walk.Root)
	}
}

// changePlaces changes APPA's and the host's own files under a folder, even those that a walk would not reach.
func (r *reader) changePlaces(dir string) {
	prefix := strings.TrimSuffix(path.Clean(dir), "/") + "/"
	for _, place := range r.env.Places {
		if place.Name != "~" && strings.HasPrefix(place.Path, prefix) {
			r.writePaths([]string{place.Path}, false)
		}
	}
}

// passedURL matches a word that is a URL, or gives one as a value.
var passedURL = regexp.MustCompile(`(?i)^(?:[\w.-]*=)?((?:http|ws|ftp)s?://\S*)`)

func (r *reader) passURL(word string) {
	if url := passedURL.FindStringSubmatch(word); url != nil {
		// A server on this machine is as much the project's as the code that calls it.
		if host := hostOf(url[1]); host != "localhost" && host != "127.0.0.1" && host != "::1" {
			r.act("send_host", "host", host)
		}
	}
}

// pass hands a word to code that is not seen. If it names a file, the code may read or change it, and if it is a URL, request it.
func (r *reader) pass(word string, s state) {
	if strings.Contains(word, "://") {
		r.passURL(word)
	}
	if len(word) > 1024 || strings.Contains(word, "\n") {
		return
	}
	if walks, isListed := r.listed(word, s); isListed {
		for _, walk := range walks {
			if len(walk.Names) > 0 {
				r.readTree(walk)
				r.changeTree(walk)
			}
		}
		return
	}
	if word = strings.Replace(word, "file://", "", 1); strings.Contains(word, "://") {
		return
	}
	for _, part := range strings.FieldsFunc(word, func(c rune) bool { return c == '=' || c == ':' || c == ',' }) {
		part = strings.TrimPrefix(part, "@")
		name := r.join(s, part)
		if part == "" || part[0] == '-' || program.Marked(name) || isStream(name) || strings.TrimSpace(part) != part {
			continue
		}
		switch kind := r.stat(name); {
		case kind == directory:
			r.accesses = append(r.accesses, access{kind: folder, path: name, shown: program.Changed, flows: true})
		case kind == regular || strings.ContainsAny(part, "./") && !strings.Contains(part, " "):
			r.accesses = append(r.accesses, access{path: name, shown: program.Changed, flows: true})
		default:
			continue
		}
		r.act("write", "path", name, "data", no)
	}
}
