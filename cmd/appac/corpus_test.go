package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/appa-lang/appa/adapters/hosts"
	"github.com/appa-lang/appa/cmd/internal/e2e"
)

// Public OpenAPPA policies pass their own traces, and give the same report under every adapter and once imported.
func TestCorpus(t *testing.T) {
	configs, _ := filepath.Glob(filepath.Join(e2e.Root(), "..", "shared", "corpus", "*", "appa.toml"))
	if len(configs) == 0 {
		t.Skip("the corpus of public policies is not beside this checkout")
	}
	for _, config := range configs {
		t.Run(filepath.Base(filepath.Dir(config)), func(t *testing.T) {
			dir := t.TempDir()
			if err := os.CopyFS(dir, os.DirFS(filepath.Dir(config))); err != nil {
				t.Fatal(err)
			}
			run := func(program string, args ...string) string {
				out, err := e2e.Command(t, dir, program, args...).CombinedOutput()
				if err != nil {
					t.Fatalf("%s %v: %v\n%s", program, args, err, out)
				}
				return string(out)
			}
			want := run("appa", "replay", "-v", "--config", "appa.toml", ".")
			if !strings.Contains(want, ".appa:") {
				t.Fatalf("no step ran:\n%s", want)
			}
			for _, adapter := range hosts.Names() {
				if got := run("appa", "replay", "-v", "--adapter", adapter, "--config", "appa.toml", "."); got != want {
					t.Errorf("under %s:\n%s\nwant:\n%s", adapter, got, want)
				}
			}
			run("appac", "import", "appa.toml", "-o", "imported.appa")
			if got := run("appa", "replay", "-v", "--config", "imported.appa", "."); got != want {
				t.Errorf("imported:\n%s\nas TOML:\n%s", got, want)
			}
		})
	}
}
