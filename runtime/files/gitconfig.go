package files

import (
	"errors"
	"io/fs"
	"path"
	"regexp"
	"strings"
)

// setting is a line of git's configuration. Of its key, only a subsection keeps its case.
type setting struct {
	key, value string
	// conditional: it is in a file that an includeIf names, and so may or may not hold.
	conditional bool
}

var (
	// secretInURL finds a password, or a token in the place of a user's name.
	secretInURL = regexp.MustCompile(`://([^/@\s]*:[^/@\s]+|[^/@\s]{20,})@`)
	secretKey   = regexp.MustCompile(`\.(extraheader|[^.]*(token|pass|password|secret|apikey))$`)
	// A credential helper may be a line of shell that prints the password, or a variable.
	secretInHelper = regexp.MustCompile(`password=[^$\s"']`)
)

func (s setting) isSecret() bool {
	return secretInURL.MatchString(s.key+" "+s.value) || secretInHelper.MatchString(s.value) ||
		secretKey.MatchString(s.key) && !strings.HasSuffix(s.key, ".askpass")
}

type config []setting

var errConfig = errors.New("git's configuration cannot be read")

func (c config) all(key string) (values []string) {
	for _, s := range c {
		if s.key == key {
			values = append(values, s.value)
		}
	}
	return values
}

// last returns the value that surely holds for a key, or "".
func (c config) last(key string) (value string) {
	for _, s := range c {
		if s.key == key {
			if value = s.value; s.conditional {
				value = ""
			}
		}
	}
	return value
}

// readText reads a file as git does, which passes over a UTF-8 byte order mark.
func (s *System) readText(name string) (string, error) {
	data, err := s.volume.read(s.resolve(name, "").path)
	return strings.TrimPrefix(string(data), "\uFEFF"), err
}

// load adds a file of configuration and those that it includes.
func (g *repository) load(file string, conditional bool) error {
	const maxFiles = 100
	text, err := g.readText(file)
	if g.loaded++; errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil || g.loaded > maxFiles {
		return errConfig
	}
	settings, err := parseConfig(text)
	for _, s := range settings {
		s.conditional = conditional
		g.config = append(g.config, s)
		if maybe := strings.HasPrefix(s.key, "includeif."); strings.HasSuffix(s.key, ".path") && (maybe || s.key == "include.path") {
			err = errors.Join(err, g.load(g.absolute(s.value, path.Dir(file)), conditional || maybe))
		}
	}
	return err
}

// parseConfig reads the syntax of git-config(1).
func parseConfig(text string) (settings config, err error) {
	section := ""
	text = strings.ReplaceAll(text, "\r\n", "\n")
	for text = strings.TrimSpace(text); text != ""; text = strings.TrimSpace(text) {
		switch end := strings.IndexAny(text, "=\n#;"); {
		case text[0] == '#' || text[0] == ';':
			_, text, _ = strings.Cut(text, "\n")
		case text[0] == '[':
			if section, text, err = cutSection(text[1:]); err != nil {
				return nil, err
			}
		case end < 0 || text[end] != '=':
			key, _, _ := strings.Cut(strings.NewReplacer("#", "\n", ";", "\n").Replace(text[:min(len(text), 256)]), "\n")
			settings = append(settings, setting{key: section + "." + strings.ToLower(strings.TrimSpace(key)), value: "true"})
			_, text, _ = strings.Cut(text, "\n")
		default:
			s := setting{key: section + "." + strings.ToLower(strings.TrimSpace(text[:end]))}
			s.value, text = cutValue(text[end+1:])
			settings = append(settings, s)
		}
	}
	return settings, nil
}

func cutSection(text string) (section, rest string, err error) {
	end := strings.IndexAny(text, `]"`)
	if end < 0 {
		return "", "", errConfig
	}
	section = strings.ToLower(strings.TrimSpace(text[:end]))
	if text[end] == ']' {
		return section, text[end+1:], nil
	}
	var name []byte
	for i := end + 1; i+1 < len(text); i++ {
		if text[i] == '"' {
			return section + "." + string(name), text[i+2:], nil
		}
		if text[i] == '\\' {
			i++
		}
		name = append(name, text[i])
	}
	return "", "", errConfig
}

func cutValue(text string) (value, rest string) {
	var read []byte
	quoted, kept := false, 0 // white space after kept is dropped
	for text = strings.TrimLeft(text, " \t"); text != "" && text[0] != '\n'; text = text[1:] {
		switch c := text[0]; {
		case c == '"':
			quoted = !quoted
		case c == '\\' && len(text) > 1:
			if text = text[1:]; text[0] != '\n' {
				read = append(read, text[0])
				if i := strings.IndexByte("ntb", text[0]); i >= 0 {
					read[len(read)-1] = "\n\t\b"[i]
				}
				kept = len(read)
			}
		case !quoted && (c == '#' || c == ';'):
			_, text, _ = strings.Cut(text, "\n")
			return string(read[:kept]), text
		default:
			if read = append(read, c); quoted || c != ' ' && c != '\t' {
				kept = len(read)
			}
		}
	}
	return string(read[:kept]), text
}
