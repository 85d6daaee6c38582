package hosts

import "strings"

const (
	underscoredControl = "mcp__appa__execute_remedy_plan"
	kagentControl      = "appa:execute_remedy_plan"
)

var segmentBytes = func() (set [256]bool) {
	for _, b := range []byte("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.-") {
		set[b] = true
	}
	return set
}()

func isSegment(s string) bool {
	for i := range len(s) {
		if !segmentBytes[s[i]] {
			return false
		}
	}
	return s != ""
}

func appendID(dst []byte, family, namespace, tool string, role Role) ([]byte, Role, bool) {
	if !isSegment(namespace) || !isSegment(tool) || strings.Contains(namespace, "__") {
		return dst, Ordinary, false
	}
	dst = append(append(dst, family...), '/')
	dst = append(append(dst, namespace...), '/')
	return append(dst, tool...), role, true
}

func splitID(id string) (family, namespace, tool string) {
	family, rest := cutSlash(id)
	namespace, tool = cutSlash(rest)
	return family, namespace, tool
}

// cutSlash is strings.Cut, whose set-up costs more than a search of so few bytes.
func cutSlash(s string) (before, after string) {
	for i := range len(s) {
		if s[i] == '/' {
			return s[:i], s[i+1:]
		}
	}
	return s, ""
}

// inverse keeps only the spellings that lead back to the same id, so that text never names another tool.
func inverse(canonical func([]byte, string) ([]byte, Role, bool), spell func(id string) string) func(string) string {
	return func(id string) string {
		raw := spell(id)
		if back, _, ok := canonical(nil, raw); !ok || string(back) != id {
			return ""
		}
		return raw
	}
}

// underscored reads "mcp__SERVER__TOOL", or the name of one of the host's own tools.
func underscored(dst []byte, host, raw string, role Role) ([]byte, Role, bool) {
	if raw == underscoredControl {
		return append(dst, ControlID...), Control, true
	}
	if rest, ok := strings.CutPrefix(raw, "mcp__"); ok {
		server, tool, _ := strings.Cut(rest, "__")
		return appendID(dst, "mcp", server, tool, role)
	}
	return appendID(dst, "host", host, raw, role)
}

func spellUnderscored(id string) string {
	if id == ControlID {
		return underscoredControl
	}
	family, namespace, tool := splitID(id)
	if family == "mcp" {
		return "mcp__" + namespace + "__" + tool
	}
	return tool
}

func claudeCanonical(dst []byte, raw string) ([]byte, Role, bool) {
	role := claudeSpawnRole(raw)
	switch raw {
	case "SendMessage":
		role = SendPeer
	case "mcp__appa__read_peer_message":
		role = ReadPeer
	}
	return underscored(dst, "claude-code", raw, role)
}

func claudeSpawnRole(tool string) Role {
	switch tool {
	case "Agent", "Task":
		return Spawn
	case "Workflow":
		return FanOut
	}
	return Ordinary
}

func ampCanonical(dst []byte, raw string) ([]byte, Role, bool) {
	return underscored(dst, "amp", raw, Ordinary)
}

func kagentCanonical(dst []byte, raw string) ([]byte, Role, bool) {
	if raw == kagentControl {
		return append(dst, ControlID...), Control, true
	}
	kind, name, _ := strings.Cut(raw, ":")
	namespace, tool := cutSlash(name)
	switch kind {
	case "mcp":
		return appendID(dst, "mcp", namespace, tool, Ordinary)
	case "agent":
		return appendID(dst, "agent", namespace, tool, Spawn)
	case "builtin":
		return appendID(dst, "host", "kagent", name, Ordinary)
	case "gate":
		return appendID(dst, "host", "kagent-gate", name, Ordinary)
	}
	return dst, Ordinary, false
}

func spellKagent(id string) string {
	family, namespace, tool := splitID(id)
	switch {
	case id == ControlID:
		return kagentControl
	case family != "host":
		return family + ":" + namespace + "/" + tool
	case namespace == "kagent-gate":
		return "gate:" + tool
	}
	return "builtin:" + tool
}

func genericCanonical(dst []byte, raw string) ([]byte, Role, bool) {
	if raw == ControlID {
		return append(dst, ControlID...), Control, true
	}
	family, namespace, tool := splitID(raw)
	switch {
	case family == "agent":
		return appendID(dst, family, namespace, tool, Spawn)
	case family == "host" && namespace == "claude-code":
		return appendID(dst, family, namespace, tool, claudeSpawnRole(tool))
	case family == "host" || family == "mcp":
		return appendID(dst, family, namespace, tool, Ordinary)
	}
	return dst, Ordinary, false
}
