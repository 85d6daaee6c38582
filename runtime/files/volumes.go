package files

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"path"
	"slices"
	"strings"
)

// maxFileSize bounds the files that are read: git's configuration, index and ignore lists.
const maxFileSize = 64 << 20

// Host returns this machine's file system.
func Host() *System { return &System{hostVolume{}, os.Getpid(), strings.Join(os.Args, " ")} }

type hostVolume struct{}

func (hostVolume) kind(name string) (fs.FileMode, error) {
	info, err := os.Lstat(name)
	if err != nil {
		return 0, err
	}
	return info.Mode().Type(), nil
}

func (hostVolume) link(name string) (string, error) { return os.Readlink(name) }

func (hostVolume) list(dir string) ([]child, error) {
	entries, err := os.ReadDir(dir)
	children := make([]child, len(entries))
	for i, entry := range entries {
		children[i] = child{entry.Name(), entry.Type()}
	}
	return children, err
}

func (hostVolume) read(name string) ([]byte, error) {
	info, err := os.Stat(name)
	if err != nil {
		return nil, err
	}
	// Opening a named pipe would block.
	if !info.Mode().IsRegular() || info.Size() > maxFileSize {
		return nil, errors.New("not a regular file of at most 64 MiB")
	}
	return os.ReadFile(name)
}

// foldsCase looks the nearest name that has letters up in the other case.
func (hostVolume) foldsCase(name string) bool {
	for ; name != "/"; name = path.Dir(name) {
		dir, base := path.Split(name)
		other := strings.ToUpper(base)
		if other == base {
			other = strings.ToLower(base)
		}
		if other == base {
			continue
		}
		twin, err := os.Lstat(dir + other)
		if err != nil {
			return false
		}
		info, err := os.Lstat(name)
		return err == nil && os.SameFile(info, twin)
	}
	return false
}

// countingVolume measures the work that one question takes, in files of a listing.
type countingVolume struct {
	volume
	files int
}

func (v *countingVolume) kind(name string) (fs.FileMode, error) {
	v.files++
	return v.volume.kind(name)
}

func (v *countingVolume) list(dir string) ([]child, error) {
	children, err := v.volume.list(dir)
	v.files += 1 + len(children)
	return children, err
}

func (v *countingVolume) read(name string) ([]byte, error) {
	const indexEntry = 128 // bytes, about
	data, err := v.volume.read(name)
	v.files += 1 + len(data)/indexEntry
	return data, err
}

// Entry is a file, a link or a folder of a virtual file system.
type Entry struct {
	Content, Link string
	Dir           bool
}

// Virtual returns a file system that holds entries, keyed by absolute path, and the folders above them.
func Virtual(entries map[string]Entry) *System {
	d := virtualVolume{map[string]Entry{"/": {Dir: true}}, map[string][]string{}}
	for name, entry := range entries {
		d.add(path.Join("/", name), entry)
	}
	for _, names := range d.children {
		slices.Sort(names)
	}
	return &System{d, math.MaxInt32, "appa runtime"}
}

type virtualVolume struct {
	entries  map[string]Entry
	children map[string][]string
}

func (d virtualVolume) add(name string, entry Entry) {
	if _, listed := d.entries[name]; listed {
		return
	}
	d.entries[name] = entry
	dir := path.Dir(name)
	d.children[dir] = append(d.children[dir], path.Base(name))
	d.add(dir, Entry{Dir: true})
	d.entries[dir] = Entry{Dir: true}
}

func (d virtualVolume) kind(name string) (fs.FileMode, error) {
	switch entry, ok := d.entries[name]; {
	case !ok:
		return 0, fs.ErrNotExist
	case entry.Dir:
		return fs.ModeDir, nil
	case entry.Link != "":
		return fs.ModeSymlink, nil
	}
	return 0, nil
}

func (d virtualVolume) link(name string) (string, error) { return d.entries[name].Link, nil }

func (d virtualVolume) list(dir string) ([]child, error) {
	_, err := d.kind(dir)
	var children []child
	for _, name := range d.children[dir] {
		kind, _ := d.kind(path.Join(dir, name))
		children = append(children, child{name, kind})
	}
	return children, err
}

func (d virtualVolume) read(name string) ([]byte, error) {
	_, err := d.kind(name)
	return []byte(d.entries[name].Content), err
}

func (virtualVolume) foldsCase(string) bool { return false }
