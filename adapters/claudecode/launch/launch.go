// Package launch is clappa: it runs Claude Code so that nothing in a project can turn its hooks off.
package launch

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/appa-lang/appa/adapters/claudecode"
	"github.com/appa-lang/appa/adapters/claudecode/hook"
	"github.com/appa-lang/appa/adapters/claudecode/jsondoc"
	"github.com/appa-lang/appa/adapters/claudecode/link"
)

// recordAge is three times as long as Claude Code keeps a transcript by default.
const recordAge = 90 * 24 * time.Hour

type session struct {
	request
	places  claudecode.Places
	claude  string
	id      string
	address string
	dir     string // private, and gone when the launch ends
}

// Run runs a protected Claude Code with these arguments, and returns how it ended.
func Run(places claudecode.Places, args []string) (syscall.WaitStatus, error) {
	request, err := parse(args)
	if err == nil {
		err = checkEnvironment(os.Getenv)
	}
	if err != nil {
		return 0, err
	}
	s := &session{request: request, places: places, id: newID()}
	if s.claude, err = exec.LookPath("claude"); err != nil {
		return 0, errors.New("claude is not on your PATH: install Claude Code first")
	}
	if len(args) == 1 && slices.Contains([]string{"-h", "--help", "-v", "--version"}, args[0]) {
		return wait(exec.Command(s.claude, args...))
	}
	if _, err := exec.LookPath(places.Program("appa-hook")); err != nil {
		return 0, fmt.Errorf("%s is missing: run `appa plugin install claude-code`", places.Program("appa-hook"))
	}
	if err := claudecode.MakePrivate(places.Run()); err != nil {
		return 0, err
	}
	if os.Getenv("APPA_RUNTIME_URL") == "" {
		service := link.Installed(places, os.Environ())
		if err := serveCurrentPolicy(service); err != nil {
			return 0, err
		}
		keeper, err := service.Keep(s.id)
		if err != nil {
			return 0, err
		}
		defer keeper.Close()
	}
	return s.run()
}

func newID() string {
	var b [16]byte
	rand.Read(b[:])
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

func serveCurrentPolicy(service link.Service) error {
	if stale, err := service.Health(); err != nil || stale {
		return service.Ensure()
	}
	if err := service.Reload(); err != nil {
		return fmt.Errorf("the policy does not load:\n%w", err)
	}
	return nil
}

func (s *session) run() (syscall.WaitStatus, error) {
	s.dir = filepath.Join(s.places.Run(), s.id)
	if err := os.Mkdir(s.dir, 0o700); err != nil {
		return 0, err
	}
	defer os.RemoveAll(s.dir)

	var args []string
	if !s.ownSocket {
		socket := filepath.Join(s.places.Run(), s.id[:8]+s.id[9:13]+".sock")
		defer os.Remove(socket)
		s.address, args = "uds:"+socket, []string{"--messaging-socket-path", socket}
	}
	pinned := s.pinned()
	if err := s.checkHooksRun(pinned); err != nil {
		return 0, err
	}
	servers, err := s.write("mcp.json", s.servers(pinned))
	if err != nil {
		return 0, err
	}
	settingsFile, err := s.write("settings.json", s.merged(pinned))
	if err != nil {
		return 0, err
	}

	records := hook.Records(s.places.Records())
	records.Prune(time.Now().Add(-recordAge))
	// --mcp-config takes any number of values, so a flag must follow it.
	claude := exec.Command(s.claude, slices.Concat([]string{"--mcp-config", servers, "--settings", settingsFile}, args, s.args)...)
	claude.Env = s.environment(pinned)
	status, err := wait(claude)
	if id := records.EndLaunch(s.id); id != "" && term.IsTerminal(int(os.Stdout.Fd())) {
		fmt.Printf("\nResume with OpenAPPA protection:\nclappa --resume %s\n", id)
	}
	return status, err
}

func (s *session) write(name string, content jsondoc.Members) (string, error) {
	path := filepath.Join(s.dir, name)
	return path, os.WriteFile(path, content.Object(), 0o600)
}

// wait runs a program in this one's place, and passes signals on to it.
func wait(program *exec.Cmd) (syscall.WaitStatus, error) {
	program.Stdin, program.Stdout, program.Stderr = os.Stdin, os.Stdout, os.Stderr
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGHUP)
	defer close(signals)
	defer signal.Stop(signals)
	if err := program.Start(); err != nil {
		return 0, err
	}
	// A terminal sends its keys' signals to both processes.
	keyboard := term.IsTerminal(int(os.Stdin.Fd())) || term.IsTerminal(int(os.Stderr.Fd()))
	go func() {
		for received := range signals {
			if !keyboard || received == syscall.SIGTERM || received == syscall.SIGHUP {
				_ = program.Process.Signal(received) // it may have ended
			}
		}
	}()
	if err := program.Wait(); program.ProcessState == nil {
		return 0, err
	}
	return program.ProcessState.Sys().(syscall.WaitStatus), nil
}
