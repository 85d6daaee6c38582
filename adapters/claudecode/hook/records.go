package hook

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/appa-lang/appa/adapters/claudecode/jsondoc"
	"github.com/appa-lang/appa/adapters/wire"
)

// Records is a folder of small files by which one run of the hook informs a later
// one. The empty Records keeps nothing. Labels are never here: the runtime has them.
type Records string

// The kinds of record. A file's name is a kind and a key.
const (
	// Of the install.
	conversationRecord = "conversation-" // a folder
	actorRecord        = "actor-"        // whose trajectory an agent or a task belongs to
	launchRecord       = "launch-"       // a launch's present conversation
	reviewRecord       = "review-"       // a person accepted a dialog of this launch
	dialogRecord       = "dialog-"       // the whole text of the review that a launch is showing
	taskRecord         = "task-"         // the call that started a background task
	sentRecord         = "sent-"         // the runtime knows the label of a peer message with this digest

	// Of a conversation.
	callRecord        = "call-"       // allowed, and not yet reported
	resultRecord      = "result-"     // ran, and its raw output may be on its way to the model
	replacedRecord    = "replaced-"   // its output was replaced
	unboundRecord     = "unbound-"    // an Agent call that the runtime did not treat as a spawn
	owedRecord        = "owed-"       // an envelope that must arrive before any prompt or call
	watchedRecord     = "watched"     // the files whose changes Claude Code shows to the model
	scheduledRecord   = "scheduled"   // the model can write prompts
	transcriptRecord  = "transcript"  // the path of its transcript
	resumedRecord     = "resumed"     // it was entered by resuming
	unprotectedRecord = "unprotected" // plain claude has continued it
)

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}

func plainName(key string) bool {
	return len(key) <= 128 && !strings.ContainsFunc(key, func(r rune) bool {
		return r != '-' && r != '_' && (r < '0' || r > '9') && (r|0x20 < 'a' || r|0x20 > 'z')
	})
}

func plainKey(key string) string {
	if plainName(key) {
		return key
	}
	return digest(key)
}

func (r Records) path(kind, key string) string {
	if r == "" {
		return ""
	}
	return string(r) + "/" + kind + plainKey(key)
}

func (r Records) conversation(session string) Records {
	return Records(r.path(conversationRecord, session))
}

// open is os.OpenFile without the poller that it sets up, which costs more than all the records of an event.
func open(path string, mode int) (*os.File, error) {
	fd, err := syscall.Open(path, mode|syscall.O_CLOEXEC, 0o600)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}

// read returns nil for a record that does not exist.
func (r Records) read(kind, key string) []byte {
	file, err := open(r.path(kind, key), os.O_RDONLY)
	if err != nil {
		return nil
	}
	defer file.Close()
	data, _ := io.ReadAll(file)
	return data
}

func (r Records) has(kind, key string) bool {
	_, err := os.Lstat(r.path(kind, key))
	return err == nil
}

func (r Records) write(kind, key string, data []byte) error {
	return r.store(r.path(kind, key), os.O_TRUNC, data)
}

// publish is write for a record that another hook may be reading.
func (r Records) publish(kind, key string, data []byte) error {
	if r == "" {
		return nil
	}
	draft := r.path("draft-", unique())
	if err := r.store(draft, os.O_EXCL, data); err != nil {
		return err
	}
	return os.Rename(draft, r.path(kind, key))
}

func (r Records) store(path string, mode int, data []byte) error {
	if r == "" {
		return nil
	}
	file, err := open(path, os.O_WRONLY|os.O_CREATE|mode)
	if errors.Is(err, fs.ErrNotExist) && os.MkdirAll(string(r), 0o700) == nil {
		file, err = open(path, os.O_WRONLY|os.O_CREATE|mode)
	}
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}

func (r Records) drop(kind, key string) { _ = os.Remove(r.path(kind, key)) }

// keys lists the records of one kind, in order.
func (r Records) keys(kind string) []string {
	dir, err := open(string(r), os.O_RDONLY)
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(0)
	var keys []string
	for _, name := range names {
		if key, ok := strings.CutPrefix(name, kind); ok {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// owe queues an event that the runtime must not miss, whether or not it is up. One that cannot be queued is sent at once.
func (h *handler) owe(key string, ev *wire.Event) error {
	envelope, err := ev.Append(nil)
	if err != nil {
		return err
	}
	if h.own == "" || h.own.publish(owedRecord, key, envelope) != nil {
		return h.pay(envelope)
	}
	return nil
}

// settle sends what is owed.
func (h *handler) settle() error {
	for _, key := range h.own.keys(owedRecord) {
		envelope, err := os.ReadFile(h.own.path(owedRecord, key))
		if errors.Is(err, fs.ErrNotExist) {
			continue // a hook beside this one has sent it
		} else if err != nil {
			return err
		}
		if err := h.pay(envelope); err != nil {
			return err
		}
		h.own.drop(owedRecord, key)
	}
	return nil
}

func (h *handler) pay(envelope []byte) error {
	reply, err := h.send(envelope)
	if err != nil {
		return err
	}
	if !h.proceed(reply) {
		return unexpected(reply)
	}
	// All that the runtime says here is about the label, and so for the person too, unless it names an offer, which only the model can take.
	if !slices.ContainsFunc(reply.Offers, func(o wire.Offer) bool { return strings.Contains(reply.Text, o.ID) }) {
		h.answer.warn(reply.Text)
	}
	return nil
}

// EndLaunch forgets a launch. It returns the id of its last conversation if that can be resumed.
func (r Records) EndLaunch(launch string) (session string) {
	last := jsondoc.Split(r.read(launchRecord, launch))
	r.drop(launchRecord, launch)
	r.drop(reviewRecord, launch)
	if _, err := os.Stat(last.Text("transcript")); err != nil || !plainName(last.Text("session")) {
		return ""
	}
	return last.Text("session")
}

// Prune deletes the records that have not changed since then. Those of a conversation that
// can still be resumed stay: without them, what it reads under plain claude would go unnoticed.
func (r Records) Prune(before time.Time) {
	entries, _ := os.ReadDir(string(r))
	for _, entry := range entries {
		if info, err := entry.Info(); err != nil || !info.ModTime().Before(before) {
			continue
		}
		path := filepath.Join(string(r), entry.Name())
		if stamp(string(Records(path).read(transcriptRecord, ""))) == "" {
			_ = os.RemoveAll(path) // what stays is tried again at the next launch
		}
	}
}
