package claudecode

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/appa-lang/appa/adapters/claudecode/jsondoc"
)

// ServerName is the name of APPA's own MCP server.
const ServerName = "appa"

// Server is an MCP server that Claude Code is configured with. Its
// arguments, headers and environment are left out: they often hold tokens.
type Server struct {
	Name      string // as configured
	Namespace string // as in the tool id mcp/NAMESPACE/tool
	Scope     string // "user", "project", "local" or "plugin"
	File      string // where it is configured
}

// Servers lists, by name, the MCP servers of a session started in dir, but for
// APPA's own. Connectors of a claude.ai account are in no file, and so not listed.
func (p Places) Servers(dir string) ([]Server, error) {
	found := map[string]Server{}
	add := func(scope, prefix, file string, servers []byte) {
		for _, m := range jsondoc.Split(servers) {
			if name := prefix + m.Name; name != ServerName && m.Name != "" && m.Value.Kind() == '{' {
				found[name] = Server{Name: name, Namespace: Namespace(name), Scope: scope, File: file}
			}
		}
	}
	if err := p.pluginServers(dir, add); err != nil {
		return nil, err
	}
	state, err := jsondoc.Load(p.ClaudeState)
	if err != nil {
		return nil, err
	}
	add("user", "", p.ClaudeState, state.Get("mcpServers"))
	for _, folder := range lineage(dir) {
		file := filepath.Join(folder, ".mcp.json")
		project, err := jsondoc.Load(file)
		if err != nil {
			return nil, err
		}
		add("project", "", file, project.Get("mcpServers"))
	}
	for _, folder := range lineage(dir) {
		add("local", "", p.ClaudeState, state.Get("projects", folder, "mcpServers"))
	}
	return slices.SortedFunc(maps.Values(found), func(a, b Server) int { return cmp.Compare(a.Name, b.Name) }), nil
}

func (p Places) pluginServers(dir string, add func(scope, prefix, file string, servers []byte)) error {
	plugins, err := p.PluginFiles(dir, "mcpServers", ".mcp.json")
	for name, files := range plugins {
		for _, file := range files {
			doc, err := jsondoc.Load(file)
			if err != nil {
				return err
			}
			servers := doc.Get("mcpServers")
			if servers == nil && filepath.Base(file) != "plugin.json" {
				servers = doc.Get() // a plugin may leave the wrapper out
			}
			add("plugin", "plugin:"+name+":", file, servers)
		}
	}
	return err
}

// Spell writes a server's name as Claude Code does inside a tool's name.
func Spell(server string) string {
	return strings.Map(func(r rune) rune {
		if r == '-' || '0' <= r && r <= '9' || 'a' <= r|0x20 && r|0x20 <= 'z' {
			return r
		}
		return '_'
	}, server)
}

// Namespace is a server's name in a tool id.
func Namespace(server string) string { return Unambiguous(Spell(server)) }

// Unambiguous keeps a spelled name from being cut at a "__" of its own, which would
// let the server "github__x" pass as "github". Claude Code never writes a dot there.
func Unambiguous(spelled string) string {
	for strings.Contains(spelled, "__") {
		spelled = strings.ReplaceAll(spelled, "__", "_._")
	}
	if strings.HasSuffix(spelled, "_") {
		spelled += "."
	}
	return spelled
}
