package claudecode

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/appa-lang/appa/adapters/claudecode/jsondoc"
)

// SettingsFiles lists the files whose settings may apply to a session started in dir. Some may not exist.
func (p Places) SettingsFiles(dir string) []string {
	files := []string{p.Settings(), filepath.Join(dir, ".claude", "settings.json")}
	// The local settings are also those at the top of the repository, and from a worktree those of its main checkout.
	for _, folder := range lineage(dir) {
		files = append(files, localSettings(folder))
		link, _ := os.ReadFile(filepath.Join(folder, ".git"))
		if checkout, _, linked := strings.Cut(strings.TrimPrefix(string(link), "gitdir: "), "/.git/worktrees/"); linked {
			files = append(files, localSettings(under(folder, checkout)))
		}
	}
	managed := "/etc/claude-code"
	if runtime.GOOS == "darwin" {
		managed = "/Library/Application Support/ClaudeCode"
	}
	dropIns, _ := filepath.Glob(filepath.Join(managed, "managed-settings.d", "*.json"))
	files = append(append(files, dropIns...), filepath.Join(managed, "managed-settings.json"), filepath.Join(p.Claude, "remote-settings.json"))
	slices.Sort(files)
	return slices.Compact(files)
}

func localSettings(dir string) string { return filepath.Join(dir, ".claude", "settings.local.json") }

// PluginFiles lists the files in which the plugins of a session started in dir may declare a kind
// of component, such as "hooks", by plugin. usual is the file that needs no mention in the manifest.
func (p Places) PluginFiles(dir, component, usual string) (map[string][]string, error) {
	installed, err := jsondoc.Load(filepath.Join(p.Claude, "plugins", "installed_plugins.json"))
	if err != nil {
		return nil, err
	}
	files := map[string][]string{}
	for _, plugin := range jsondoc.Split(installed.Get("plugins")) {
		name, _, _ := strings.Cut(plugin.Name, "@")
		for _, entry := range jsondoc.Split(plugin.Value) {
			fields := jsondoc.Split(entry.Value)
			root, project := fields.Text("installPath"), fields.Text("projectPath")
			if root == "" || project != "" && !slices.Contains(lineage(dir), project) {
				continue
			}
			manifest := filepath.Join(root, ".claude-plugin", "plugin.json")
			doc, err := jsondoc.Load(manifest)
			if err != nil {
				return nil, err
			}
			files[name] = append(files[name], filepath.Join(root, usual), manifest)
			named := jsondoc.Members{{Value: doc.Get(component)}}
			if doc.Get(component).Kind() == '[' {
				named = jsondoc.Split(doc.Get(component))
			}
			for _, file := range named {
				if path := jsondoc.Text(file.Value); strings.HasSuffix(path, ".json") {
					files[name] = append(files[name], under(root, path))
				}
			}
		}
	}
	return files, nil
}

func under(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// lineage lists the folders from the root down to dir.
func lineage(dir string) []string {
	if parent := filepath.Dir(dir); parent != dir {
		return append(lineage(parent), dir)
	}
	return []string{dir}
}
