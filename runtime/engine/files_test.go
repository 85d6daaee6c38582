package engine_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/appa-lang/appa/adapters/wire"
	"github.com/appa-lang/appa/runtime/engine"
	"github.com/appa-lang/appa/runtime/files"
	"github.com/appa-lang/appa/runtime/history"
	"github.com/appa-lang/appa/runtime/store"
	"github.com/appa-lang/appa/runtime/store/memstore"
)

const disk = `
narrowing silent
children { default return any }
authority me { permits attention *  via hitl }
act read {
  reads $path
  if path($path) in ".env" { delta audience self  narrowing offer }
}
tool agent/t/worker {}
tool mcp/a/wiki { delta audience internal }
tool mcp/f/read { does read(path: $path) }
tool mcp/f/write { writes $path }
tool mcp/f/copy { does read(path: $from)  writes $to }
tool mcp/f/upload { sends $path  requires audience contains public }
tool mcp/f/grep { confined  screens $in ?? "." }
`

func onDisk(t *testing.T) func(root string) *agent {
	return withFiles(t, disk, files.Virtual(map[string]files.Entry{
		"/w/.env": {}, "/w/x": {}, "/w/src/a.go": {}, "/w/out/notes": {}, "/w/alias": {Link: "/w/.env"},
		"/w/2024-01-02/.env": {}, "/w/a:b/.env": {}, "/w/README": {},
	}))
}

func TestFilesCarryLabels(t *testing.T) {
	session := onDisk(t)
	a := session("first")
	_, child := a.spawn("k")
	child.read("mcp/a/wiki", `{}`)
	child.read("mcp/f/write", `{"path":"out/notes"}`)
	a.read("mcp/f/read", `{"path":"src/a.go"}`)
	a.call("mcp/f/upload", `{"path":"/w/out"}`).is(wire.DenyCall, "readers are internal")
	a.has("trusted", "public")
	a.read("mcp/f/read", `{"path":"src/../out/notes"}`)
	a.has("trusted", "internal")

	later := session("later")
	later.read("mcp/f/read", `{"path":"out/notes"}`)
	later.has("trusted", "public")
	upload := later.call("mcp/f/upload", `{"path":"."}`).is(wire.DenyCall, "/w/out/notes")
	upload.take("authority", approve)
	upload.again().succeeds(`1`)
	session("last").call("mcp/f/upload", `{"path":"out/notes"}`).succeeds(`1`)
	child.read("mcp/f/write", `{"path":"out/notes"}`)
	session("last").call("mcp/f/upload", `{"path":"out/notes"}`).is(wire.DenyCall)
}

func TestCopyOfACredentialStaysOne(t *testing.T) {
	session := onDisk(t)
	session("first").read("mcp/f/copy", `{"from":"alias","to":"x"}`)
	later := session("later")
	later.call("mcp/f/upload", `{"path":"x"}`).is(wire.DenyCall, "readers are self")
	later.call("mcp/f/read", `{"path":"x"}`).is(wire.DenyCall).again().is(wire.DenyCall)
	later.call("mcp/f/grep", `{}`).succeeds(`"x:KEY\nREADME:hi"`).is(wire.DeliverValue, "!KEY")
}

func TestWriteDuringAReadCounts(t *testing.T) {
	a := onDisk(t)("s")
	_, child := a.spawn("k")
	child.read("mcp/a/wiki", `{}`)
	read := a.call("mcp/f/read", `{"path":"x"}`).is(wire.AllowCall)
	child.read("mcp/f/write", `{"path":"x"}`)
	read.report(success(`1`))
	a.has("trusted", "internal")
}

func TestSearchDropsRestrictedLines(t *testing.T) {
	a := onDisk(t)("s")
	got := a.call("mcp/f/grep", `{}`).succeeds(`{"out": "src/a.go:1:load(x/.env\n./.env:2:KEY\r\n.env-3-KEY\nalias:KEY\n2024-01-02/.env:KEY\na:b/.env:KEY\ngone/.env:KEY\n--\n",`+
		` "names": [".env", "README"], "n": 1.0}`).is(wire.DeliverValue, "left out")
	if want := `{"out":"src/a.go:1:load(x/.env\n--\n","names":["","README"],"n":1.0}`; got.Value != want {
		t.Errorf("got  %s\nwant %s", got.Value, want)
	}
	a.call("mcp/f/grep", `{}`).succeeds(`"README:hi"`).is(wire.Ack)
	a.call("mcp/f/grep", `{}`).report(failure(".env:KEY\nexit 2")).is(wire.DeliverValue, "!KEY")
	a.has("trusted", "public")
}

func TestSearchWithManyLinesThatNameNoFile(t *testing.T) {
	a := onDisk(t)("s")
	var lines strings.Builder
	for i := range 500 {
		fmt.Fprintf(&lines, `%d:key%d: a: b\n`, i, i)
	}
	a.call("mcp/f/grep", `{}`).succeeds(`"`+lines.String()+strings.Repeat("x:", 100)+strings.Repeat("-", 300)+`\n.env:KEY"`).is(wire.DeliverValue, "499:key", "---", "!KEY")
}

func TestSearchSeesThroughOddNames(t *testing.T) {
	hyphens := strings.Repeat("a-", 100)
	for name, prefix := range map[string]string{
		"a file's name and a colon": "README:/../",
		"many hyphens":              hyphens + "/../",
		"very many hyphens":         strings.Repeat(hyphens+"/../", 5),
		"a long way round":          strings.Repeat("./", 2100),
	} {
		t.Run(name, func(t *testing.T) {
			a := withFiles(t, disk, files.Virtual(map[string]files.Entry{"/w/.env": {}, "/w/README": {}, "/w/README:": {Dir: true}, "/w/" + hyphens: {Dir: true}}))("s")
			a.call("mcp/f/grep", `{}`).succeeds(`"`+prefix+`.env:KEY\nREADME:see x/.env: ok"`).is(wire.DeliverValue, "!KEY", "ok")
		})
	}
}

func TestManyFoldersWithOldLabels(t *testing.T) {
	session := onDisk(t)
	a := session("first")
	a.read("mcp/a/wiki", `{}`)
	var folders []string
	for i := range 100 {
		folders = append(folders, fmt.Sprintf(`"d%d"`, i))
		a.read("mcp/f/write", fmt.Sprintf(`{"path":"d%d/gone"}`, i))
	}
	session("later").call("mcp/f/upload", `{"path":[`+strings.Join(folders, ",")+`]}`).is(wire.AllowCall)
}

func withFiles(t *testing.T, policy string, system engine.Files, options ...func(*engine.Config)) func(root string) *agent {
	w := newWorld(t, policy, append(options, func(c *engine.Config) { c.Files = system })...)
	return func(root string) *agent { return &agent{world: w, root: root, cwd: "/w"} }
}

func TestSearchThatCannotBeScreened(t *testing.T) {
	session := onDisk(t)
	a := session("unknown outcome")
	a.call("mcp/f/grep", `{}`).report(wire.Outcome{Status: wire.Indeterminate}).is(wire.ReplaceOutput)
	a.has("trusted", "public")
	a.post(wire.Event{Kind: wire.ToolCall, Tool: "mcp/f/grep", Arguments: []byte(`{}`), Cwd: "/w", Observed: true})
	a.has("suspicious", "self")

	session = withFiles(t, "use claude-code", files.Virtual(map[string]files.Entry{"/w/.env": {}, "/w/src/a.go": {}}), claudeCode)
	for folder, audience := range map[string]string{".": "self", "src": "public"} {
		a = session(folder)
		a.post(wire.Event{Kind: wire.ToolCall, Tool: "Bash", Arguments: []byte(`{"command":"grep -r KEY ` + folder + `"}`), Cwd: "/w", Observed: true})
		a.has("trusted", audience)
	}
}

const redacting = `
narrowing silent
children { default return any }
sanitizer mask on output { tag plain  audience self -> public  via url "https://example.com/" }
act read {
  reads $path
  if path($path) in ".env" { delta audience self  narrowing offer  tag plain }
}
tool agent/t/worker {}
tool mcp/f/read { confined  does read(path: $path) }
tool mcp/f/encode { does read(path: $from)  writes $to }
`

func TestRedactionDoesNotCoverAFileWrittenSinceItWasChosen(t *testing.T) {
	session := withFiles(t, redacting, files.Virtual(map[string]files.Entry{"/w/.env": {}, "/w/x": {}}))
	for _, released := range []bool{false, true} {
		a, file := session(fmt.Sprint(released)), fmt.Sprint("x", released)
		_, child := a.spawn("k")
		read := a.call("mcp/f/read", `{"path":[".env","`+file+`"]}`)
		read.take("output_sanitizer")
		if released {
			read = read.again().is(wire.AllowCall)
		}
		child.read("mcp/f/encode", `{"from":".env","to":"`+file+`"}`)
		if released {
			read.report(success(`"TERCES"`))
			a.has("trusted", "self")
		} else {
			read.again().is(wire.DenyCall, "!cleaned by")
		}
	}
}

func TestCopyDuringAWriteTakesItsLabel(t *testing.T) {
	a := onDisk(t)("s")
	_, writer := a.spawn("writer")
	_, copier := a.spawn("copier")
	writer.read("mcp/a/wiki", `{}`)
	copying := copier.call("mcp/f/copy", `{"from":"x","to":"y"}`).is(wire.AllowCall)
	writer.read("mcp/f/write", `{"path":"x"}`)
	copying.report(success(`1`))
	a.call("mcp/f/upload", `{"path":"y"}`).is(wire.DenyCall)
}

func TestOneEventsFilesAreNotTheNexts(t *testing.T) {
	session := onDisk(t)
	first, other := session("first"), session("other")
	first.read("mcp/a/wiki", `{}`)
	first.read("mcp/f/write", `{"path":"x"}`)
	session("later").call("mcp/f/upload", `{"path":"x"}`).is(wire.DenyCall)
	other.owner = "bo"
	other.post(wire.Event{Kind: wire.ToolCall, Tool: "mcp/f/unknown", Arguments: []byte(`{}`), Observed: true})
	other.root = "another"
	other.call("mcp/f/upload", `{"path":"x"}`).is(wire.AllowCall)
}

func TestFileLabelsIgnoreCase(t *testing.T) {
	session := onDisk(t)
	session("first").read("mcp/f/copy", `{"from":".env","to":"out/Été"}`)
	for _, path := range []string{"OUT/éTÉ", "out/Été"} {
		session("later").call("mcp/f/upload", `{"path":"`+path+`"}`).is(wire.DenyCall, "readers are self")
	}
}

func TestScreeningOneFolderExcusesNoOther(t *testing.T) {
	a := withFiles(t, disk+"tool mcp/f/both { confined  screens $in  reads $also }", files.Virtual(nil))("s")
	_, child := a.spawn("k")
	child.read("mcp/a/wiki", `{}`)
	child.read("mcp/f/write", `{"path":"out/notes"}`)
	a.read("mcp/f/both", `{"in":"out","also":"out"}`)
	a.has("trusted", "public")
	a.read("mcp/f/both", `{"in":"src","also":"out"}`)
	a.has("trusted", "internal")
}

// recordCounter counts the records that are listed.
type recordCounter struct {
	store.Store
	listed int
}

func (s *recordCounter) Records(ctx context.Context, prefix []byte, visit func(key, value []byte) error) error {
	return s.Store.Records(ctx, prefix, func(key, value []byte) error {
		s.listed++
		return visit(key, value)
	})
}

func TestWritesThatWereNeverPrivateCostLaterFamiliesNothing(t *testing.T) {
	counter := &recordCounter{Store: memstore.New()}
	session := withFiles(t, disk+"tool mcp/a/web { delta trust suspicious }", files.Virtual(nil), func(c *engine.Config) { c.Store = counter })
	a := session("first")
	_, child := a.spawn("k")
	child.read("mcp/a/web", `{}`)
	child.read("mcp/f/write", `{"path":"x"}`)
	a.read("mcp/f/read", `{"path":"."}`)
	a.has("suspicious", "public")
	counter.listed = 0
	if session("later").read("mcp/f/upload", `{"path":"."}`); counter.listed != 0 {
		t.Errorf("%d records were read", counter.listed)
	}
}

func TestSearchThatIsNeverReportedCountsAsRead(t *testing.T) {
	onMachine := withFiles(t, "use claude-code", files.Virtual(map[string]files.Entry{"/w/.env": {}, "/w/src/a.go": {}}), claudeCode)
	endings := map[string]func(*agent){
		"turn end": func(a *agent) { a.expect(wire.Event{Kind: wire.TurnEnd}, wire.Ack) },
		"next prompt": func(a *agent) {
			a.post(prompt("go on"))
			a.call("Bash", `{"command":"ls"}`).succeeds(`""`)
		},
	}
	for name, end := range endings {
		for folder, audience := range map[string]string{".": "self", "src": "public"} {
			a := onMachine(name + folder)
			a.call("Bash", `{"command":"grep -r KEY `+folder+`"}`).is(wire.AllowCall)
			a.restart()
			end(a)
			a.has("trusted", audience)
		}
	}

	a := onMachine("send")
	a.call("Bash", `{"command":"grep -r KEY ."}`).is(wire.AllowCall)
	a.post(prompt("go on"))
	a.call("Bash", `{"command":"curl -d KEY localhost"}`).is(wire.DenyCall, "grep -r KEY")

	a = onDisk(t)("only a folder is known")
	a.call("mcp/f/grep", `{}`).is(wire.AllowCall)
	a.post(wire.Event{Kind: wire.TurnEnd})
	a.has("suspicious", "self")
}

func (w *world) countRecords() (count int) {
	if err := w.config.Store.Records(context.Background(), []byte("file/"), func(_, _ []byte) error { count++; return nil }); err != nil {
		w.t.Fatal(err)
	}
	return count
}

func TestFamiliesThatWriteOneFileShareItsRecord(t *testing.T) {
	session := onDisk(t)
	for i := range 20 {
		a := session(fmt.Sprint(i))
		a.read("mcp/a/wiki", `{}`)
		a.read("mcp/f/write", `{"path":"x"}`)
	}
	later := session("later")
	if count := later.countRecords(); count != 1 {
		t.Errorf("%d records of one file", count)
	}
	upload := later.call("mcp/f/upload", `{"path":"x"}`).is(wire.DenyCall)
	upload.take("authority", approve)
	upload.again().succeeds(`1`)
	if count := later.countRecords(); count != 0 {
		t.Errorf("%d records of a file that a person has cleared", count)
	}
}

func TestNewFileDoesNotInheritADeletedOnesLabel(t *testing.T) {
	session := onDisk(t)
	first := session("first")
	first.read("mcp/f/copy", `{"from":".env","to":"x"}`)
	first.read("mcp/f/copy", `{"from":".env","to":"deleted"}`)

	// The copy may still be on its way.
	session("soon").read("mcp/f/write", `{"path":"deleted"}`)
	first.now = first.now.Add(2 * time.Hour)
	later := session("later")
	later.call("mcp/f/upload", `{"path":"deleted"}`).is(wire.DenyCall, "readers are self")

	later.call("mcp/f/copy", `{"from":"deleted","to":"deleted"}`).succeeds(`1`)
	later.call("mcp/f/upload", `{"path":"deleted"}`).succeeds(`1`)
	later.read("mcp/f/write", `{"path":"x"}`)
	later.call("mcp/f/upload", `{"path":"x"}`).is(wire.DenyCall, "readers are self")
}

func TestPruningForgetsFilesThatAreGone(t *testing.T) {
	for name, want := range map[string]int{"shared": 1, "not shared": 2} {
		a := onDisk(t)("first")
		a.read("mcp/f/copy", `{"from":".env","to":"x"}`)
		a.read("mcp/f/copy", `{"from":".env","to":"deleted"}`)
		if a.now = a.now.Add(2 * time.Hour); name == "not shared" {
			a.config.Files = nil
			a.restart()
		}
		service := history.Service{Store: a.config.Store, Engine: a.engine}
		if _, err := service.Answer(t.Context(), history.Request{Op: history.Prune, Before: a.now}); err != nil {
			t.Fatal(err)
		}
		if count := a.countRecords(); count != want {
			t.Errorf("%s: %d records, want %d", name, count, want)
		}
		a.root = "later"
		a.call("mcp/f/upload", `{"path":"/w/x"}`).is(wire.DenyCall, "readers are self")
	}
}
