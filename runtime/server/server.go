// Package server puts an engine on the network.
//
// Every request passes the same gate before its route: the Host and Origin
// headers, then the token. No fault is ever answered with a decision that releases.
package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"runtime/debug"
	"sync"
	"time"

	"github.com/appa-lang/appa/adapters/hosts"
	"github.com/appa-lang/appa/adapters/wire"
	"github.com/appa-lang/appa/runtime/engine"
	"github.com/appa-lang/appa/runtime/mcpserver"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/valyala/fasthttp"
)

// Each connection has its own goroutine, so a slow one costs only itself. These bound how long it may.
const (
	requestTimeout = 10 * time.Second
	uploadTimeout  = time.Minute // for a body over smallBody
	writeTimeout   = time.Minute
	idleTimeout    = 5 * time.Minute
	lingerTimeout  = 5 * time.Second
	// Kubernetes kills a pod 30 seconds after SIGTERM.
	drainTimeout = 20 * time.Second

	smallBody     = 64 << 10
	maxHeaders    = 16 << 10
	maxKeptBuffer = 2 << 20
)

// Config is what a Server needs.
type Config struct {
	Engine *engine.Engine
	Host   *hosts.Host
	Access *Access
	// Ready reports whether events can be stored.
	Ready func(context.Context) error
	// Reload reads the policy again and hands it to the engine, or changes nothing.
	Reload     func(context.Context) error
	PolicyPath string
	Version    string
	Logger     *slog.Logger
}

// Route answers one path.
type Route struct {
	Method string // "" for any
	Needs  Role
	// NoBrowser refuses every Origin, the server's own too.
	NoBrowser bool
	Handle    func(c *fasthttp.RequestCtx, caller Caller)
}

// Server answers the routes of a runtime.
type Server struct {
	Config
	routes    map[string]*Route
	mcp       *mcpserver.Server
	metrics   *metrics
	binary    *binary
	hooks     sync.Pool
	uploads   uploads
	reloading sync.Mutex
	// work is the context of all requests. A request's own would end as soon as draining starts.
	work    context.Context
	abandon context.CancelFunc
}

// New returns a server with the standard routes.
func New(config Config) *Server {
	s := &Server{Config: config, binary: openBinary()}
	s.work, s.abandon = context.WithCancel(context.Background())
	s.metrics = newMetrics(config)
	s.mcp = mcpserver.New(mcpserver.Config{
		Engine: config.Engine, Host: config.Host, Version: config.Version, Logger: config.Logger, Done: s.metrics.countTool,
	})
	s.hooks.New = func() any { return newExchange() }
	const get, post = fasthttp.MethodGet, fasthttp.MethodPost
	s.routes = map[string]*Route{
		"/health":             {Method: get, Needs: Anyone, Handle: s.health},
		"/ready":              {Method: get, Needs: Anyone, Handle: s.ready},
		"/hook":               {Method: post, Needs: Agent, Handle: s.hook},
		"/mcp":                {Needs: Agent, Handle: s.serveMCP},
		"/validate":           {Method: post, Needs: Agent, Handle: s.validate},
		"/metrics":            {Method: get, Needs: Agent, Handle: s.metrics.serve},
		"/status":             {Method: get, Needs: Agent, NoBrowser: true, Handle: s.status},
		"/reload":             {Method: post, Needs: Operator, NoBrowser: true, Handle: s.reload},
		"/policy-key":         {Method: get, Needs: Operator, NoBrowser: true, Handle: s.policyKey},
		"/binary-fingerprint": {Method: get, Needs: Operator, NoBrowser: true, Handle: s.fingerprint},
	}
	return s
}

// Mount adds a route. Call it before Serve.
func (s *Server) Mount(path string, route Route) { s.routes[path] = &route }

// Serve answers until ctx ends or a listener fails, and then finishes the requests that it has begun.
func (s *Server) Serve(ctx context.Context, listeners Listeners) error {
	fasthttp.SetBodySizePoolLimit(maxKeptBuffer, maxKeptBuffer)
	servers, ended := make([]*fasthttp.Server, len(listeners)), make(chan error, len(listeners))
	for i, listener := range listeners {
		servers[i] = &fasthttp.Server{
			Handler: s.handle, HeaderReceived: timeToSend, StreamRequestBody: true, ErrorHandler: s.unreadable,
			ReadTimeout: requestTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout,
			MaxRequestBodySize: wire.MaxEnvelope, ReadBufferSize: maxHeaders,
			DisablePreParseMultipartForm: true, CloseOnShutdown: true, LazyRequestTime: true,
			NoDefaultServerHeader: true, NoDefaultDate: true, SecureErrorLogMessage: true,
			Logger: slog.NewLogLogger(s.Logger.Handler(), slog.LevelDebug),
		}
		if tcp, ok := listener.Addr().(*net.TCPAddr); ok && !tcp.IP.IsLoopback() && s.Access.CertFile == "" && !s.Access.Mesh {
			s.Logger.Warn("tokens and results cross the network in the clear; pass --tls-cert and --tls-key", "address", listener.URL)
		}
		go func() { ended <- servers[i].Serve(listener) }()
	}
	var err error
	select {
	case <-ctx.Done():
	case err = <-ended:
	}
	listeners.Close() // a server that has only just been started would not close its own
	s.drain(servers)
	return err
}

func (s *Server) drain(servers []*fasthttp.Server) {
	s.Logger.Info("draining")
	s.mcp.EndReviews()
	defer s.abandon()
	// Work that is abandoned still gets the time to answer "refuse".
	defer time.AfterFunc(drainTimeout, s.abandon).Stop()
	deadline, cancel := context.WithTimeout(context.Background(), drainTimeout+lingerTimeout)
	defer cancel()
	var draining sync.WaitGroup
	for _, server := range servers {
		draining.Go(func() {
			if errors.Is(server.ShutdownWithContext(deadline), context.DeadlineExceeded) {
				s.Logger.Warn("stopped with connections still open")
			}
		})
	}
	draining.Wait()
}

func (s *Server) handle(c *fasthttp.RequestCtx) {
	defer s.refuseOnPanic(c)
	route, caller, ok := s.enter(c)
	if !isLong(c) {
		if ok {
			route.Handle(c, caller)
		}
		return
	}
	// Only a caller who has passed the gate can make us hold a long body.
	if ok && route.Needs == Anyone {
		route.Handle(c, caller)
	} else if ok {
		upload, err := s.uploads.receive(c.Conn(), c.RequestBodyStream(), c.Request.Header.ContentLength())
		if err == nil {
			c.Request.SetBodyRaw(upload.body)
			route.Handle(c, caller)
			s.uploads.release(upload)
			return
		}
		s.uploads.release(upload)
		s.unreadable(c, err)
	}
	answerWhileSending(c)
}

// enter finds a request's route and its caller, or else answers it.
func (s *Server) enter(c *fasthttp.RequestCtx) (route *Route, caller Caller, ok bool) {
	if route = s.routes[string(c.Path())]; route == nil {
		s.reject(c, fasthttp.StatusNotFound, "no such route; events go to POST /hook")
		return nil, caller, false
	}
	if caller, ok = s.admit(c, route); !ok {
		return nil, caller, false
	}
	if method := c.Method(); route.Method != "" && route.Method != string(method) && (!c.IsHead() || route.Method != fasthttp.MethodGet) {
		c.Response.Header.Set(fasthttp.HeaderAllow, route.Method)
		s.reject(c, fasthttp.StatusMethodNotAllowed, "this route takes "+route.Method)
		return nil, caller, false
	}
	return route, caller, true
}

func (s *Server) refuseOnPanic(c *fasthttp.RequestCtx) {
	if fault := recover(); fault != nil {
		s.Logger.Error("panic", "path", string(c.Path()), "panic", fmt.Sprint(fault), "stack", string(debug.Stack()))
		s.metrics.panics.Inc()
		c.Response.Reset()
		c.SetConnectionClose() // a part of the body may be unread
		sendJSON(c, failed.HTTPStatus(), failed.Append(nil))
	}
}

func timeToSend(header *fasthttp.RequestHeader) fasthttp.RequestConfig {
	if length := header.ContentLength(); length > smallBody || length == chunked {
		return fasthttp.RequestConfig{ReadTimeout: uploadTimeout}
	}
	return fasthttp.RequestConfig{}
}

// unreadable answers a request that could not be read to its end.
func (s *Server) unreadable(c *fasthttp.RequestCtx, err error) {
	_, tooManyHeaders := errors.AsType[*fasthttp.ErrSmallBuffer](err)
	switch {
	case errors.Is(err, fasthttp.ErrBodyTooLarge):
		s.reject(c, wire.ErrTooLarge.Status, wire.ErrTooLarge.Text)
	case tooManyHeaders:
		s.reject(c, fasthttp.StatusRequestHeaderFieldsTooLarge, fmt.Sprintf("the headers are larger than the limit of %d KiB", maxHeaders>>10))
	case os.IsTimeout(err):
		sendError(c, fasthttp.StatusRequestTimeout, "the request did not arrive in time")
	default:
		s.reject(c, fasthttp.StatusBadRequest, "the request is not HTTP/1.1")
	}
}

// answerWhileSending sends the response and drops what the client still sends.
// Closing on unread data would reset the connection, and the client would never see why.
func answerWhileSending(c *fasthttp.RequestCtx) {
	conn := c.Conn()
	defer conn.Close()
	c.SetConnectionClose()
	if conn.SetDeadline(time.Now().Add(lingerTimeout)) != nil {
		return
	}
	if _, err := c.Response.WriteTo(conn); err == nil {
		if half, ok := conn.(halfCloser); ok {
			_ = half.CloseWrite()
		}
		_, _ = io.Copy(io.Discard, conn)
	}
}

// reject answers a request that should not have been sent as it was.
func (s *Server) reject(c *fasthttp.RequestCtx, status int, text string) {
	s.metrics.countRejected(status)
	s.Logger.Info("rejected", "status", status, "error", text, "peer", peerOf(c.RemoteAddr()))
	sendError(c, status, text)
}

func sendError(c *fasthttp.RequestCtx, status int, text string) {
	sendJSON(c, status, wire.AppendError(nil, text))
}

func peerOf(address net.Addr) string {
	if address.Network() == "unix" {
		return "socket"
	}
	return address.String()
}

func sendJSON(c *fasthttp.RequestCtx, status int, body []byte) {
	c.SetStatusCode(status)
	c.SetContentType("application/json")
	c.SetBody(body)
}

// SendValue answers with a value as JSON.
func SendValue(c *fasthttp.RequestCtx, value any) {
	body, err := json.Marshal(value, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		panic(err) // only a type that JSON cannot hold
	}
	sendJSON(c, fasthttp.StatusOK, body)
}
