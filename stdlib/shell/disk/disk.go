// Package disk names the questions that the shell view asks of the agent's
// file system. Each is a vm.AskFiles operation; Unknown always means "cannot
// say", be it that the file system is not shared or that a bound was passed.
package disk

// The operations.
const (
	// Glob: Key is a Pattern. List holds the matches, spelled as the shell would.
	Glob = "glob"
	// Witnesses: Key is a Walk. List holds one file for each way in which the
	// policy's path patterns treat the files under its root.
	Witnesses = "witnesses"
	// Cover: Key is a Walk. List holds a few paths under which all its files lie.
	Cover = "cover"
	// Git: Key is a folder. Text is the top of its repository, or of one made there.
	// List holds the repository's own folder, then any of Bare, Hooks, Decorated and Password.
	Git = "git"
	// Remotes: Key is a Remote. List holds its URLs, as git would rewrite them.
	Remotes = "remotes"
	// Process: Key is a process id, or a regular expression for a command line. Text is Runtime if it may be APPA's.
	Process = "process"
	// ProcessFile: Key is a file. Text is Runtime unless it holds only the ids of other processes.
	ProcessFile = "process-file"
)

// Lists reports whether an operation goes through files. The Text of its answer is then how many, in digits.
func Lists(operation string) bool {
	return operation == Glob || operation == Witnesses || operation == Cover
}

// Words in answers.
const (
	Bare      = "bare"
	Hooks     = "hooks"     // git runs the project's code on a commit, a merge or a push
	Decorated = "decorated" // git is set to colour or respell the file names that it prints
	Password  = "password"  // git's configuration holds a secret
	Runtime   = "runtime"
)

// Pattern is a shell glob.
type Pattern struct {
	Dir    string `json:"dir"`
	Text   string `json:"text"`
	Hidden bool   `json:"hidden,omitzero"` // wildcards match a leading dot
}

// Skip is a set of the kinds of file that a program passes over.
type Skip uint8

// The kinds. Unchanged files are those that git's index has as they are, and .git itself.
const (
	SkipHidden Skip = 1 << iota
	SkipIgnored
	SkipUntracked
	SkipUnchanged
)

// Walk selects files under a folder.
type Walk struct {
	Root string `json:"root"`
	// As, if set, is where the folder is copied to; files are judged by their paths there.
	As string `json:"as,omitempty"`
	// Names, if set, are globs: a file counts if its name or that of a folder above it matches one.
	Names []string `json:"names,omitempty"`
	// Words, if set, is the folder in which the files' paths are split into words, as xargs does.
	// Each word then counts as a file, and one that is an option or a glob makes the walk unknown.
	Words string `json:"words,omitempty"`
	// Prune names folders that are not entered.
	Prune  []string `json:"prune,omitempty"`
	Skip   Skip     `json:"skip,omitzero"`
	Follow bool     `json:"follow,omitzero"` // links
}

// Remote is what git is told to talk to: a remote's name, a URL, AllRemotes, or "" for its default.
type Remote struct {
	Dir  string `json:"dir"`
	Name string `json:"name"`
	Push bool   `json:"push,omitzero"`
}

// AllRemotes stands for every remote of a repository.
const AllRemotes = "*"
