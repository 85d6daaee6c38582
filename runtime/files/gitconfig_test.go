package files

import "testing"

func TestSecretsThatGitPassesOver(t *testing.T) {
	for text, want := range map[string]bool{
		"[github]\r\tuser = ana\r\ttoken = hunter2\r":                         true,
		"[remote \"origin\"]\n\t# url = https://ana:hunter2@example.com/a\n":  true,
		"[github]\n;token = hunter2\n":                                        true,
		"[github]\ntoken = hunter2\n[broken\n":                                true,
		"# Do not put a token or password here\n[core]\n\taskpass = helper\n": false,
		"# see example.com/token\n[user]\n\tname = Ana\n":                     false,
	} {
		if got := holdsGitSecret(text); got != want {
			t.Errorf("%q: got %t", text, got)
		}
	}
}
