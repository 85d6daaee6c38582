package vm_test

import (
	"testing"

	"github.com/appa-lang/appa/vm"
)

func TestAnArgumentInAnotherCaseDeniesTheCall(t *testing.T) {
	policy := load(t, `
		source git { selector "repo/<repo>"  via command ["./git"] }
		tool mcp/a/b {
			requires audience contains emails($to, $bcc)
			if $order.kind ?? "" == "refund" or has($draftId) { requires attention money }
			delta audience @git:repo/$repo
		}`)
	for extra, denied := range map[string]bool{
		`"bcc":"b@example.com"`:                   false,
		`"Subject":"a","subject":"b","":"c"`:      false, // no rule reads these
		`"order":{"Kinds":"refund"}`:              false,
		`"BCC":"b@example.com"`:                   true,
		`"Repo":"public"`:                         true,
		`"draftid":"d"`:                           true,
		`"order":[{"kind":"a"},{"Kind":"b"}]`:     true,
		`"order":{"\u212aind":"the Kelvin sign"}`: true,
	} {
		c := new(vm.Machine).Run(policy, "mcp/a/b", parse(t, `{"to":"a@example.com","repo":"private",`+extra+`}`), &vm.Env{})
		if (len(c.Denials) > 0) != denied {
			t.Errorf("%s: denials %v, want any = %t", extra, c.Denials, denied)
		}
	}
}
