package server

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// Listener is a bound address.
type Listener struct {
	net.Listener
	// URL is how clients name it: "http://…", "https://…" or "unix:PATH".
	URL string
}

// SocketPath returns the path in an address of the form "unix:PATH".
func SocketPath(address string) (string, bool) { return strings.CutPrefix(address, "unix:") }

// Listeners are all the addresses of a runtime.
type Listeners []*Listener

// Close stops listening, and removes the sockets.
func (ls Listeners) Close() {
	for _, l := range ls {
		l.Close()
	}
}

// Listen reads the tokens and the certificate, and binds each "HOST:PORT" or "unix:PATH".
// It refuses an address that strangers could reach unauthenticated.
func (a *Access) Listen(addresses []string) (Listeners, error) {
	loaded, err := a.load()
	if err != nil {
		return nil, err
	}
	a.secrets.Store(loaded)
	var listeners Listeners
	all := newConnections()
	for _, address := range addresses {
		listener, err := a.listen(address, all)
		if err != nil {
			listeners.Close()
			return nil, err
		}
		listeners = append(listeners, listener)
	}
	return listeners, nil
}

func (a *Access) listen(address string, all *connections) (*Listener, error) {
	if path, ok := SocketPath(address); ok {
		return listenOnSocket(path, all)
	}
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %q: write HOST:PORT, as in 127.0.0.1:8787, or unix:PATH (%w)", address, err)
	}
	if !resolved.IP.IsLoopback() && a.TokenFile == "" && !a.Mesh {
		return nil, fmt.Errorf("%s is not loopback, so anyone who can reach it could post events and approve calls: "+
			"pass --tokens FILE, or --mesh if the network authenticates every caller", address)
	}
	network := "tcp"
	if resolved.IP.To4() != nil {
		network = "tcp4" // or 0.0.0.0 would bind IPv6 too
	}
	listener, err := net.ListenTCP(network, resolved)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%s is in use, perhaps by another runtime; choose another address with --listen", address)
	} else if err != nil {
		return nil, err
	}
	if a.CertFile == "" {
		return &Listener{boundedListener{listener, all}, "http://" + listener.Addr().String()}, nil
	}
	return &Listener{tls.NewListener(boundedListener{listener, all}, &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return a.secrets.Load().certificate, nil },
	}), "https://" + listener.Addr().String()}, nil
}

// maxSocketPath fits macOS, which allows less than Linux.
const maxSocketPath = 103

// listenOnSocket makes a socket that only this user can open, and that no other user can replace.
func listenOnSocket(path string, all *connections) (*Listener, error) {
	path, err := filepath.Abs(path) // also keeps "@name" from meaning an abstract socket, which has no owner
	if err != nil {
		return nil, err
	}
	if len(path) > maxSocketPath {
		return nil, fmt.Errorf("the socket's path %s is longer than the limit of %d bytes", path, maxSocketPath)
	}
	if err := checkSocketFolder(filepath.Dir(path)); err != nil {
		return nil, err
	}
	if err := removeDeadSocket(path); err != nil {
		return nil, err
	}
	// The mode must be right from the start: a chmod afterwards would leave a moment to connect.
	mask := syscall.Umask(0o177)
	listener, err := net.Listen("unix", path)
	syscall.Umask(mask)
	if err != nil {
		return nil, err
	}
	return &Listener{boundedListener{listener, all}, "unix:" + path}, nil
}

func checkSocketFolder(folder string) error {
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	info, err := os.Stat(folder)
	if err != nil {
		return err
	}
	owner := int(info.Sys().(*syscall.Stat_t).Uid)
	if info.Mode().Perm()&0o022 != 0 || owner != os.Geteuid() && owner != 0 {
		return fmt.Errorf("other users can write to %s, and so could stand in for the runtime; put the socket in a folder of your own", folder)
	}
	return nil
}

func removeDeadSocket(path string) error {
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.Mode().Type() != fs.ModeSocket:
		return fmt.Errorf("%s exists and is not a socket", path)
	}
	conn, err := net.DialTimeout("unix", path, time.Second)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return os.Remove(path)
	}
	if err == nil {
		conn.Close()
	}
	return fmt.Errorf("%s is in use, perhaps by another runtime", path)
}
