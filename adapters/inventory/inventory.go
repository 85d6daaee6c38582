// Package inventory reads a host's list of the tools that its model can call.
package inventory

import (
	"fmt"
	"strings"

	"github.com/appa-lang/appa/adapters/hosts"
	"github.com/go-json-experiment/json"
)

// Limits of an inventory.
const (
	MaxTools = 10_000
	MaxBytes = 10 << 20
)

// ErrTooLarge refuses an inventory over a limit.
var ErrTooLarge = fmt.Errorf("the inventory is over the limit of %d tools or %d MiB", MaxTools, MaxBytes>>20)

// Inventory is what a host found when it listed its tools.
type Inventory struct {
	Tools   []Tool   `json:"tools"`
	Sources []Source `json:"sources"`
}

// Tool pairs the name that the model uses with the host's raw spelling.
type Tool struct {
	Name string `json:"name"`
	Tool string `json:"tool"`
}

// Source is an MCP server. Status says how much of it was listed.
type Source struct {
	Server  string `json:"server"`
	Status  string `json:"status"`
	Dynamic bool   `json:"dynamic"`
	Detail  string `json:"detail,omitempty"`
}

// The values of Source.Status.
const (
	Complete    = "complete"
	Partial     = "partial"
	Unavailable = "unavailable"
)

// Parse reads an inventory's form. Check judges its content.
func Parse(data []byte) (*Inventory, error) {
	if len(data) > MaxBytes {
		return nil, ErrTooLarge
	}
	var inv Inventory
	if err := json.Unmarshal(data, &inv, json.RejectUnknownMembers(true)); err != nil {
		return nil, fmt.Errorf("the inventory is malformed: %.300v", err)
	}
	if len(inv.Tools) > MaxTools || len(inv.Sources) > MaxTools {
		return nil, ErrTooLarge
	}
	for _, source := range inv.Sources {
		if source.Status != Complete && source.Status != Partial && source.Status != Unavailable {
			return nil, fmt.Errorf("the status of the source %.100q must be complete, partial or unavailable", source.Server)
		}
	}
	return &inv, nil
}

// Check lists all that makes the inventory unusable beside the tools accepted
// earlier in the session. Names and tools must pair one to one, for good.
func (inv *Inventory) Check(host *hosts.Host, accepted []Tool) []string {
	toolOf, nameOf := map[string]string{}, map[string]string{}
	for _, t := range accepted {
		toolOf[t.Name], nameOf[t.Tool] = t.Tool, t.Name
	}
	var faults []string
	for _, t := range inv.Tools {
		id, _, known := host.Canonical(nil, t.Tool)
		fault := ""
		switch tool, name := toolOf[t.Name], nameOf[t.Tool]; {
		case t.Name == "":
			fault = "has no name"
		case !known:
			fault = "is not how the adapter " + host.Name + " spells a tool"
		case tool != "" && tool != t.Tool:
			fault = fmt.Sprintf("has the name %.100q, which stands for %.100q", t.Name, tool)
		case name != "" && name != t.Name:
			fault = fmt.Sprintf("has two names, %.100q and %.100q", name, t.Name)
		case host.BareCoversMCP && misnamed(string(id), t.Name):
			fault = fmt.Sprintf("is listed under another name, %.100q", t.Name)
		default:
			toolOf[t.Name], nameOf[t.Tool] = t.Tool, t.Name
			continue
		}
		faults = append(faults, fmt.Sprintf("%.100q %s", t.Tool, fault))
	}
	return faults
}

// misnamed reports an MCP tool whose name is not its own: a rule on a bare name would then cover the wrong tool.
// ADK may put a prefix before it, to tell two servers' tools apart.
func misnamed(id, name string) bool {
	return strings.HasPrefix(id, "mcp/") && !strings.HasSuffix("_"+name, "_"+id[strings.LastIndexByte(id, '/')+1:])
}
