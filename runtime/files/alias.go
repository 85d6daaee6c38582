package files

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/appa-lang/appa/stdlib/redact"
)

// settingsFiles are those of shells and MCP clients. Most hold no secret, and many hold an API key.
// They are named without a leading dot, as the target of a link often is.
var settingsFiles = []string{
	"bashrc", "bash_profile", "profile", "zshrc", "zshenv", "zprofile", "config.fish",
	"mcp.json", "mcp_config.json", "claude_desktop_config.json", "settings.local.json",
}

var longWord = regexp.MustCompile(`[\w-]{16,}`)

// holdsKey asks more than the redactor does, which also hides numbers, paths and references under a secret's name.
func holdsKey(text string) bool {
	keys := func(text string) int {
		return len(slices.DeleteFunc(longWord.FindAllString(text, -1), func(word string) bool { return !strings.ContainsAny(word, "0123456789") }))
	}
	return keys(redact.Secrets(text)) < keys(text)
}

// holdsGitSecret also reads each line alone: a reader sees what git passes over, such as a comment or all after a mistake.
func holdsGitSecret(text string) bool {
	lines := strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' })
	return slices.ContainsFunc(append(lines, text), func(part string) bool {
		settings, _ := parseConfig(strings.TrimLeft(part, "#; \t"))
		return slices.ContainsFunc(settings, func(s setting) bool { return s.isSecret() && s.value != "true" })
	})
}

// alias returns the path of a store of secrets that a file of settings counts as, if it holds one, or else "".
func (s *System) alias(name string) string {
	dir, base := path.Split(name)
	switch {
	case slices.Contains(settingsFiles, strings.TrimPrefix(base, ".")):
		if text, _ := s.readText(name); holdsKey(text) {
			return dir + ".env"
		}
	case strings.HasPrefix(base, ".gitconfig") || base == "gitconfig" || (base == "config" || base == "config.worktree") && strings.Contains(dir, "git/"):
		if text, _ := s.readText(name); holdsGitSecret(text) {
			return dir + ".git-credentials"
		}
	}
	return ""
}
