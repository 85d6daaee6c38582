package analysis_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/appa-lang/appa/compiler/analysis"
)

// A long chain is searched through an index, and a short one pair by pair. Branches that can hide nothing make it long.
func TestLongChainsHaveTheFindingsOfShortOnes(t *testing.T) {
	tests := []string{
		`path($p) in ["/a/**"]`, `path($p) in ["/a/b/*.go", "/c"]`, `path($p) in ["/a/b/**"]`, `path($p) == "/a/b/c.go"`, `path($p) in ["/c", "/a/**"]`,
		`$s like "git *"`, `$s like "git push*"`, `$s in ["git*", "ls"]`, `$s == "ls"`, `$s == "git push"`, `$n < 5`, `$n == 3`, `has($s)`,
	}
	r, found := rand.New(rand.NewPCG(9, 0)), 0
	var condition func(depth int) string
	condition = func(depth int) string {
		if kind := r.IntN(8); depth > 0 && kind < 3 {
			return fmt.Sprintf([]string{"(%s and %s)", "(%s or %s)", "(%s and not %s)"}[kind], condition(depth-1), condition(depth-1))
		}
		return tests[r.IntN(len(tests))]
	}
	var padding strings.Builder
	for i := range 20 {
		fmt.Fprintf(&padding, `if $other == %d { deny } else `, i)
	}
	for range 150 {
		chain := "if " + condition(2) + " { deny }"
		for range 6 {
			chain += fmt.Sprintf("\nelse if %s {\nif %s { deny }\nelse { delta trust suspicious } }", condition(2), condition(1))
		}
		var findings [2][]string
		for i, before := range []string{"", padding.String()} {
			policy := load(t, "tool mcp/a/b { "+before+chain+" }")
			for _, f := range analysis.New(policy).Lint(analysis.LintOptions{}) {
				findings[i] = append(findings[i], policy.Position(f.Site)+f.Msg)
			}
		}
		if found += len(findings[0]); !slices.Equal(findings[0], findings[1]) {
			t.Fatalf("%s\nhas %q, and padded %q", chain, findings[0], findings[1])
		}
	}
	if found < 150 {
		t.Errorf("only %d findings were compared", found)
	}
}

func TestLintOfManyToolPatternsAllocatesInProportion(t *testing.T) {
	allocations := func(count int) float64 {
		var source strings.Builder
		for i := range count {
			fmt.Fprintf(&source, "tool mcp/s/t%d_* { requires trust trusted }\n", i)
		}
		policy := load(t, source.String())
		return testing.AllocsPerRun(1, func() { analysis.New(policy).Lint(analysis.LintOptions{}) })
	}
	if few, many := allocations(50), allocations(500); many > 12*few {
		t.Errorf("%v allocations for 50 patterns, and %v for 500", few, many)
	}
}
