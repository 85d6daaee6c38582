package shell

import (
	"path"
	"slices"
	"strings"

	"github.com/appa-lang/appa/stdlib/shell/disk"
	"github.com/appa-lang/appa/stdlib/shell/program"
)

const fileRoles = program.Read | program.Tree | program.Search | program.Revision | program.Carry | program.Write |
	program.Change | program.Remove | program.Into | program.List

// values judges each word by its roles.
func (in *invocation) values() {
	s, revisions, pathspecs := in.s, false, false
	for _, v := range in.Values {
		if v.Roles.Has(program.Within) {
			s = in.enter(v.Text, s)
		}
		switch {
		case !in.spend(8):
			return
		case v.Roles.Has(program.Revision):
			revisions = true
			pathspecs = in.revision(v.Text) || pathspecs
		case v.Operand || v.Roles.Has(program.Unpack):
			in.value(v, s)
		default:
			in.value(v, in.s)
		}
	}
	if revisions && !pathspecs && in.Default != "" {
		in.revision(in.Default)
	}
}

func (in *invocation) value(v program.Value, s state) {
	if v.Roles.Has(fileRoles) {
		in.file(v, s)
	}
	for roles := v.Roles &^ fileRoles; roles != 0; roles &= roles - 1 {
		switch role := roles & -roles; role {
		case program.Data:
			in.data(v.Text, s)
		case program.Pass:
			in.pass(v.Text, s)
		case program.Script:
			if !namesInput(v.Text) {
				in.runFile(v.Text, in.name, s)
			} else if in.Get(program.Stdin) == 0 {
				in.code(in.in.text, in.name, s)
			}
		case program.Code:
			in.code(v.Text, in.name, s)
		case program.Shell:
			// An operand is the wrapped command; an option's value runs on the side.
			if !v.Operand {
				in.helper(v.Text, s)
			}
		case program.Sed:
			in.sed(v.Text)
		case program.Patch:
			in.patch(v.Text)
		case program.Variable:
			in.readVariable(v.Text)
		case program.Secret:
			in.accesses = append(in.accesses, access{kind: credential})
		case program.Assign:
			in.assign(s, v.Text, program.Any, false)
			in.unsettle(v.Text, program.Any)
		case program.Unpack:
			if !in.Get(program.Traits).Has(program.Lists) {
				in.unpack(v.Text, s)
			}
		case program.Suffix:
			for _, original := range in.Values {
				if in.spend(8) && original.Operand && original.Roles.Has(program.Write) {
					in.writeBeside(original.Text, original.Text+v.Text, s)
				}
			}
		case program.Stem:
			in.writeBeside(v.Text, strings.TrimSuffix(v.Text, path.Ext(v.Text)), s)
		case program.Process:
			in.process(v.Text)
		default:
			in.destination(role, v.Text)
		}
	}
}

// helper runs a pager, an editor or a filter, whose input and last arguments are the program's to choose.
func (in *invocation) helper(command string, s state) {
	if command != "cat" && command != "true" && command != ":" {
		in.runs(program.RunsProject, in.name, s)
	}
	outer := in.in
	in.in = input{text: program.Any, piped: true, from: in.upstream()}
	in.nestedScript(command, s.child(false).with(binding{name: "@", value: program.Any}))
	in.in, in.output = outer, in.output|program.Changed
}

// writeBeside writes a file that is named after another, such as its backup.
func (in *invocation) writeBeside(original, name string, s state) {
	if !isListing(original) && in.stat(in.join(s, original)) != directory {
		in.write(name, s, true)
	}
}

// unpack fills a folder with files whose names are not seen, as the project's code may.
func (in *invocation) unpack(word string, s state) {
	in.runs(program.RunsProject, in.name, s)
	in.labelNumbered(word, s)
	for _, dir := range in.paths(word, s) {
		in.writePaths([]string{dir}, true)
		in.changePlaces(dir)
	}
}

// place fills in the folders that a declaration may name.
func (in *invocation) place(word string) string {
	if rest, found := strings.CutPrefix(word, "<top>"); found {
		return in.repository(in.s.cwd).top + rest
	}
	if rest, found := strings.CutPrefix(word, "<git>"); found {
		return in.repository(in.s.cwd).store + rest
	}
	// git expands wildcards and ":/" itself.
	if in.Get(program.Traits).Has(program.Pathspecs) && (strings.HasPrefix(word, ":") || strings.ContainsAny(word, "*?[")) {
		return in.repository(in.s.cwd).top
	}
	return word
}

// pathspecNames bounds a walk by the end of a pathspec such as "src/*.go". Its wildcards span folders, so the rest says nothing sure.
func pathspecNames(pathspec string, otherwise []string) []string {
	star := strings.LastIndexByte(pathspec, '*')
	if end := pathspec[star+1:]; star >= 0 && end != "" && pathspec[0] != ':' && !strings.ContainsAny(end, `/?[]\`) && !program.Marked(end) {
		return []string{"*" + end}
	}
	return otherwise
}

func (in *invocation) walk(root string) disk.Walk {
	walk := disk.Walk{Root: root, Names: in.names, Skip: disk.Skip(in.Skips())}
	// What git makes of a file may have been changed by this very command.
	if in.redirected {
		walk.Skip = 0
	} else if walk.Skip&disk.SkipIgnored != 0 && (in.wrote("ignore") || in.wrote("/exclude")) {
		walk.Skip &^= disk.SkipIgnored | disk.SkipHidden
	}
	return walk
}

func (in *invocation) file(v program.Value, s state) {
	if in.Get(program.Style).Has(program.RemotePaths) && in.remotePath(v) {
		return
	}
	word := in.place(v.Text)
	if word == program.Token && in.Get(program.Traits).Has(program.Pathspecs) && v.Roles == program.Remove {
		return // a revision
	}
	if v.Roles.Has(program.Write | program.Change) {
		in.write(word, s, v.Roles.Has(program.Write))
	}
	if v.Roles.Has(program.Into) {
		in.copyInto(word, s)
	}
	walks, isListed := in.listed(word, s)
	if v.Roles.Has(program.Read) && (!isListed || in.Get(program.Prints) != program.PrintsPaths) {
		in.read(word, s)
	}
	if !v.Roles.Has(program.Tree|program.Search|program.Carry|program.Remove|program.List) && !isListed && in.Get(program.Prints) != program.PrintsPaths {
		return
	}
	if !isListed {
		for _, name := range in.paths(word, s) {
			walk := in.walk(name)
			if word != v.Text && in.Get(program.Traits).Has(program.Pathspecs) {
				walk.Names = pathspecNames(v.Text, walk.Names)
			}
			walks = append(walks, walk)
		}
	}
	in.listing.walks = append(in.listing.walks, walks...)
	in.listing.relative = in.listing.relative || !strings.HasPrefix(word, "/")
	for _, walk := range walks {
		from := len(in.accesses)
		switch {
		case v.Roles.Has(program.Tree):
			in.readTree(walk)
			// Such as `git add`, it may hand the files to a later command.
			in.degrade(from, program.Changed)
		case v.Roles.Has(program.Carry):
			if strings.HasPrefix(v.Text, "<git>") {
				walk.Skip = 0
			}
			in.carry(walk)
		case v.Roles.Has(program.Search) || v.Roles.Has(program.Read) && isListed && in.Get(program.Prints) == program.PrintsPaths:
			in.search(walk, s, isListed || strings.Contains(word, "\n"))
		}
		if v.Roles.Has(program.Remove) {
			in.changeTree(walk)
		}
	}
}

// search searches a file or a folder. The files of a listing may come one at a time, and so without their names.
// A word with a line break counts as one, as no line would start with a whole name.
func (in *invocation) search(walk disk.Walk, s state, listed bool) {
	kind, traits := in.stat(walk.Root), in.Get(program.Traits)
	if traits.Has(program.Pathspecs) && kind != regular && kind != directory {
		// It may be a revision, which git puts before each name.
		walk.Root, kind, listed = in.repository(s.cwd).top, directory, true
	}
	if kind == regular || program.Marked(walk.Root) {
		in.accesses = append(in.accesses, access{path: walk.Root})
		return
	}
	own := access{kind: folder, path: walk.Root}
	if kind != directory {
		own.kind = file
	}
	unnamed := listed || program.Marked(s.cwd) || traits.Has(program.NoNames) ||
		traits.Has(program.Context) && (!traits.Has(program.LineNumbers) || traits.Has(program.NoNumbers)) ||
		traits.Has(program.Pathspecs) && (in.redirected || in.repository(s.cwd).may(disk.Decorated))
	in.accesses = append(in.accesses, own, access{kind: search, path: walk.Root, base: s.cwd, walk: walk, unnamed: unnamed})
}

// revision reads a word of git's that is a revision, a path or REVISION:PATH. It reports whether it limits the paths.
func (in *invocation) revision(word string) bool {
	if strings.HasPrefix(word, ":!") || strings.HasPrefix(word, ":^") || strings.HasPrefix(word, ":(exclude") {
		return false
	}
	if colon := strings.LastIndexByte(word, ':'); colon >= 0 && !strings.ContainsAny(word[colon:], "(*") {
		name := word[colon+1:]
		if !strings.HasPrefix(name, ".") || !strings.HasPrefix(strings.TrimLeft(name, "."), "/") {
			name = in.repository(in.s.cwd).top + "/" + name
		}
		in.read(name, in.s)
		return colon > 0
	}
	if strings.Contains(word, program.Token) && !strings.Contains(word, program.Any) {
		return false
	}
	if strings.ContainsAny(word, "*?[") {
		in.read(word, in.s)
	}
	word = in.place(word)
	kind := in.stat(in.join(in.s, word))
	if kind != regular && kind != directory && !isListing(word) && word != "." {
		in.read(word, in.s) // history has files that the folder has not
		return false
	}
	from := len(in.accesses)
	in.file(program.Value{Roles: program.Tree, Text: word}, in.s)
	for i := from; i < len(in.accesses); i++ {
		in.accesses[i].flows = false
	}
	return true
}

// copyInto writes the copies that cp, mv or rsync leave at target.
func (in *invocation) copyInto(target string, s state) {
	merges := in.Get(program.Traits).Has(program.Merges)
	in.labelNumbered(target, s)
	for _, dir := range in.paths(target, s) {
		kind := in.stat(dir)
		// Unless something makes it first, a target that is not there is the copy itself. rsync makes a folder of it.
		if kind == missing && !in.touched && !strings.HasSuffix(dir, "/") && !in.Get(program.Style).Has(program.RemotePaths) {
			kind = regular
		}
		for _, v := range in.Values {
			if !in.spend(8) || !v.Operand || !v.Roles.Has(program.Read|program.Tree) || v.Roles.Has(program.Into) {
				continue
			}
			source := v.Text
			if _, name, remote := cutRemotePath(source); remote && in.Get(program.Style).Has(program.RemotePaths) {
				in.receive(name, dir, kind, v.Roles)
				continue
			}
			if program.Marked(strings.ReplaceAll(source, program.Number, "")) {
				in.writePaths([]string{dir}, true)
				in.changePlaces(dir)
				continue
			}
			if kind != regular {
				in.labelNumbered(dir+"/"+path.Base(source), s)
			}
			for _, from := range in.paths(source, s) {
				contents := merges || strings.HasSuffix(source, "/") || path.Base(source) == "."
				if kind != regular && path.Base(source) != "." {
					in.copyTree(from, dir+"/"+path.Base(from), v.Roles)
				}
				if kind != directory || contents {
					in.copyTree(from, dir, v.Roles)
				}
			}
			// A symbolic link's relative target starts from the link's folder.
			if in.Get(program.Traits).Has(program.Links) && !strings.HasPrefix(source, "/") {
				if kind != directory {
					in.file(v, state{cwd: dir + "/..", vars: s.vars})
				}
				if kind != regular {
					in.file(v, state{cwd: dir, vars: s.vars})
				}
			}
		}
	}
}

// receive writes the copy of a path on another machine.
func (in *invocation) receive(name, target string, kind entry, roles program.Set) {
	if kind != regular && (roles.Has(program.Tree) || program.Marked(name) || strings.ContainsAny(name, "*?[{$`")) {
		in.unpack(target, in.s)
		return
	}
	if kind != regular {
		in.writePaths([]string{target + "/" + path.Base(name)}, true)
	}
	if kind != directory {
		in.writePaths([]string{target}, true)
	}
}

func (in *invocation) copyTree(from, to string, roles program.Set) {
	in.writePaths([]string{to}, true)
	kind := in.stat(from)
	// In a folder that is there already, it is the new entries that are copies.
	if kind == directory && in.stat(to) == directory {
		names, _ := in.askList(disk.Glob, disk.Pattern{Dir: from, Text: "*", Hidden: true})
		for _, name := range names {
			in.writePaths([]string{to + "/" + name}, true)
		}
	}
	if roles.Has(program.Tree) && (kind == directory || kind == unseen) {
		in.writePaths(in.witnesses(disk.Walk{Root: from, As: to}), false)
	} else if roles.Has(program.Tree) && kind == missing {
		in.changePlaces(to) // this command may have made it, with anything inside
	}
}

// data reads the file in "@file", "name@file", "name=@file;type=…", "name=<file" or "file://file".
func (in *invocation) data(word string, s state) {
	if _, name, found := strings.Cut(word, "://"); found && strings.HasPrefix(word, "file") {
		in.read(name, s)
		return
	}
	rest := strings.TrimLeftFunc(word, func(c rune) bool { return c < 0x80 && !strings.ContainsRune("=@<{\" ", c) })
	rest = strings.TrimPrefix(rest, "=")
	switch {
	case strings.HasPrefix(rest, program.Any):
		in.read(rest, s)
	case strings.HasPrefix(rest, "@") || strings.HasPrefix(rest, "<"):
		in.read(rest[1:], s)
		name, _, _ := strings.Cut(rest[1:], ";")
		for part := range strings.SplitSeq(name, ",") {
			in.read(strings.Trim(part, `"`), s)
		}
	}
}

// patch writes the files that a diff names. One that is not in the command may change any file of the project, as its code may.
func (in *invocation) patch(text string) {
	if program.Marked(text) {
		in.unpack(".", in.s)
		return
	}
	for line := range strings.Lines(text) {
		for _, prefix := range []string{"+++ ", "--- ", "*** ", "rename to ", "rename from ", "copy to "} {
			name, found := strings.CutPrefix(line, prefix)
			if name, _, _ = strings.Cut(strings.TrimSpace(name), "\t"); !found || name == "/dev/null" {
				continue
			}
			if strings.Contains(name, `\`) {
				name = program.Any
			}
			// Any number of leading folders may be stripped.
			for name = strings.Trim(name, `"`); name != "" && in.spend(partCost); _, name, _ = strings.Cut(name, "/") {
				in.write(name, in.s, true)
			}
		}
	}
}

// found returns the word for the file names that the program prints.
func (in *invocation) found(kind program.Set) string {
	// ls prints a folder's entries without the folder.
	if kind == program.PrintsEntries && slices.ContainsFunc(in.listing.walks, func(walk disk.Walk) bool {
		kind := in.stat(walk.Root)
		return walk.Root != in.s.cwd && kind != regular && (kind != missing || in.touched)
	}) {
		return program.Any
	}
	return in.remember(in.listing)
}
