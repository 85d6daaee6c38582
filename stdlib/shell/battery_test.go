package shell_test

import (
	"strings"
	"testing"

	"github.com/appa-lang/appa/batteries"
	"github.com/appa-lang/appa/compiler"
	"github.com/appa-lang/appa/runtime/testrun"
	"github.com/appa-lang/appa/stdlib"
	"github.com/appa-lang/appa/vm"
)

func TestClaudeCodePolicies(t *testing.T) {
	for _, name := range []string{"../../batteries/claude-code/tests.appa", "testdata/sessions.appa"} {
		result, diagnostics := compiler.Compile(name, compiler.Options{Batteries: batteries.Files})
		if len(diagnostics) > 0 {
			t.Fatal(diagnostics)
		}
		policy, err := vm.Load(result.Bytes, stdlib.Link)
		cases := testrun.Cases(result.Tests)
		if err != nil || len(cases) == 0 {
			t.Fatalf("%s: %d tests, %v", name, len(cases), err)
		}
		for _, c := range cases {
			if outcome := testrun.Run(t.Context(), testrun.Config{Policy: policy, Link: stdlib.Link}, c); outcome.Failure() != nil {
				var report strings.Builder
				testrun.WriteTests(&report, []testrun.Result{outcome}, false)
				t.Error(report.String())
			}
		}
	}
}
