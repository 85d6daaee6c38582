//go:build integration

package main

import (
	"testing"

	. "github.com/appa-lang/appa/cmd/internal/claudetest"
)

// These tests cover what a command does beyond what its text shows.

func TestIntegrationSettingsFromAnotherBranchWaitForThePerson(t *testing.T) {
	c := office(t)
	projectHook(c, "UserPromptSubmit", "", "true")
	git := "git -c user.name=ana -c user.email=ana@example.com "
	c.Must("/bin/sh", "-ec", "git init -qb main; git add .claude; "+git+"commit -qm one; git checkout -qb other")
	projectHook(c, "PostToolUse", "Bash", "touch hook-ran")
	c.Must("/bin/sh", "-ec", git+"commit -qam two; git checkout -q main")

	// Claude Code takes up to 3 seconds to apply a change.
	c.Print(c.Script("main", Bash("git checkout -q other && sleep 5"), post("same turn")))
	if c.Exists("hook-ran") {
		t.Error("the other branch's hook ran")
	}
	wantPosts(t, c)
}

func TestIntegrationBackgroundOutputBringsLabelsOfLaterWrites(t *testing.T) {
	c := office(t)
	follow := Call("Bash", Args{"command": "until test -s copy; do sleep 0.1; done; sort copy; touch shown", "run_in_background": true})
	copying := Bash("cp .env copy")
	copyElsewhere := func() { c.Print(c.Script("other", copying, TakeOffer("accept", nil), copying)) }
	readOutput := func(seen string) []Block {
		return Call("Read", Args{"file_path": Last(`written to: (\S+\.output)`, seen)})(seen)
	}
	c.Print(c.Script("main", follow, first(copyElsewhere, post("before")), Bash("until test -e shown; do sleep 0.1; done"), readOutput, post("after")))
	wantAll(t, c.Seen("main"), secret)
	wantPosts(t, c, "before")
}

func TestIntegrationSearchWhoseHooksAreKilledCountsAsRead(t *testing.T) {
	for name, killed := range map[string]string{"result": `PostToolUse"`, "result and batch": "PostTool"} {
		t.Run(name, func(t *testing.T) {
			c := office(t)
			c.Must("/bin/mv", c.Program("appa-hook"), c.Program("appa-hook.real"))
			c.Write(c.Program("appa-hook"), `#!/bin/sh
event=$(cat)
case "$event" in *'"hook_event_name":"`+killed+`'*) kill -9 $$;; esac
printf %s "$event" | exec "$0.real" "$@"
`)
			c.Print(c.Script("main", Bash("grep -rn TOKEN ."), post("same turn")), "--session-id", sessionID)
			c.Print(c.Script("later", post("later")), "--resume", sessionID)
			wantAll(t, c.Seen("later"), secret)
			wantPosts(t, c)
		})
	}
}
