// Package api is what the audience sources share: an HTTP client that keeps its
// connections and obeys rate limits, paging, and the routing of selectors.
//
// A token goes only to the configured address, and into no error.
package api

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
)

const (
	maxBody     = 32 << 20
	maxAttempts = 3
	// maxWait bounds a pause for a rate limit, for a caller with no deadline.
	maxWait = 10 * time.Second
	// firstBackoff doubles with each attempt after a fault of the server or the network.
	firstBackoff = 100 * time.Millisecond
	// GitHub, the strictest vendor, counts concurrent requests against a limit.
	maxConnections = 8
)

// HTTP is the client of all sources. It follows no redirect, which could carry a token elsewhere.
var HTTP = &http.Client{
	Transport: &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		ForceAttemptHTTP2:   true,
		MaxConnsPerHost:     maxConnections,
		MaxIdleConnsPerHost: maxConnections,
		IdleConnTimeout:     90 * time.Second,
		TLSHandshakeTimeout: 10 * time.Second,
	},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	Timeout:       time.Minute,
}

// Override returns the address that an environment variable sets, without a
// final slash, or "" if it sets none.
func Override(variable string) (string, error) {
	text := strings.TrimRight(strings.TrimSpace(os.Getenv(variable)), "/")
	if text == "" {
		return "", nil
	}
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || u.User != nil || strings.ContainsAny(text, "?#") {
		return "", fmt.Errorf("%s must be an address such as https://host/path, with no user or query", variable)
	}
	ip, _ := netip.ParseAddr(u.Hostname())
	if loopback := ip.IsLoopback() || u.Hostname() == "localhost"; u.Scheme != "https" && (u.Scheme != "http" || !loopback) {
		return "", fmt.Errorf("%s must start with https://, or with http:// for a loopback address", variable)
	}
	return text, nil
}

// Client talks to one vendor.
type Client struct {
	// Authorize adds the credentials to a request.
	Authorize func(*http.Request) error
	// Check reads a reply as the vendor documents it, and returns nil for a success.
	// It may return Throttled or Unknown. A server's fault (5xx) does not reach it.
	Check func(*Reply) error

	mu sync.Mutex
	// paused holds when each rate-limited endpoint may be asked again.
	paused map[string]time.Time
}

// Reply is a whole HTTP response.
type Reply struct {
	Status int
	Header http.Header
	Body   []byte
}

// Throttled is the error of a rate limit: how long the vendor wants to be left alone.
type Throttled time.Duration

func (t Throttled) Error() string {
	return fmt.Sprintf("rate limited; try again in %v", max(time.Duration(t).Round(time.Second), time.Second))
}

// RetryAfter reads the Retry-After header, which all four vendors give in seconds.
func (r *Reply) RetryAfter() (Throttled, bool) {
	seconds, err := strconv.ParseUint(r.Header.Get("Retry-After"), 10, 31)
	return Throttled(time.Duration(seconds) * time.Second), err == nil
}

// Reset reads a header that says when a limit ends, in units since 1970.
func (r *Reply) Reset(header string, unit time.Duration) (Throttled, bool) {
	count, err := strconv.ParseInt(r.Header.Get(header), 10, 64)
	// No vendor's window is longer than an hour, whatever the two clocks say.
	return Throttled(min(time.Until(time.Unix(0, count*int64(unit))), time.Hour)), err == nil
}

// Failure describes a reply that is no success, with the vendor's words if it gave any.
func (r *Reply) Failure(message string) error {
	if message == "" {
		message = http.StatusText(r.Status)
	}
	return fmt.Errorf("HTTP %d: %s", r.Status, message)
}

// Get decodes the JSON at an endpoint into out.
func (c *Client) Get(ctx context.Context, endpoint string, query url.Values, out any) error {
	return c.do(ctx, http.MethodGet, endpoint, query, nil, out)
}

func (c *Client) do(ctx context.Context, method, endpoint string, query url.Values, body []byte, out any) error {
	var err error
	for attempt := range maxAttempts {
		if err := c.awaitTurn(ctx, endpoint); err != nil {
			return err
		}
		var reply *Reply
		var throttled Throttled
		var fault serverFault
		switch reply, err = c.send(ctx, method, endpoint, query, body); {
		case err == nil:
			if json.Unmarshal(reply.Body, out) != nil {
				return errors.New("the reply is not the JSON that the API documents")
			}
			return nil
		case errors.As(err, &throttled):
			c.pause(endpoint, max(time.Duration(throttled), backoff(attempt)))
		case !errors.As(err, &fault) || attempt == maxAttempts-1 || !sleep(ctx, backoff(attempt)):
			return err
		}
	}
	return err
}

// serverFault is an error that may pass by itself.
type serverFault struct{ error }

func (c *Client) send(ctx context.Context, method, endpoint string, query url.Values, body []byte) (*Reply, error) {
	request, err := http.NewRequestWithContext(ctx, method, endpoint, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.URL.RawQuery = query.Encode()
	request.Header.Set("User-Agent", "appa")
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	if err := c.Authorize(request); err != nil {
		return nil, err
	}
	response, err := HTTP.Do(request)
	if err != nil {
		return nil, serverFault{errors.Unwrap(err)} // without the whole URL
	}
	defer response.Body.Close()
	reply := &Reply{Status: response.StatusCode, Header: response.Header}
	switch reply.Body, err = io.ReadAll(io.LimitReader(response.Body, maxBody+1)); {
	case err != nil:
		return nil, serverFault{err}
	case len(reply.Body) > maxBody:
		return nil, fmt.Errorf("the reply is larger than the limit of %d MiB", maxBody>>20)
	case reply.Status >= http.StatusInternalServerError:
		return nil, serverFault{reply.Failure("")}
	}
	return reply, c.Check(reply)
}

// awaitTurn waits out a rate limit, or fails at once if the caller cannot wait so long.
func (c *Client) awaitTurn(ctx context.Context, endpoint string) error {
	c.mu.Lock()
	until := c.paused[endpoint]
	c.mu.Unlock()
	_, bounded := ctx.Deadline()
	if wait := time.Until(until); wait > 0 && (!bounded && wait > maxWait || !sleep(ctx, wait)) {
		return Throttled(wait)
	}
	return nil
}

func (c *Client) pause(endpoint string, wait time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	paused := map[string]time.Time{endpoint: now.Add(wait)}
	for other, until := range c.paused {
		if until.After(now) && until.After(paused[other]) {
			paused[other] = until
		}
	}
	c.paused = paused
}

func backoff(attempt int) time.Duration {
	return firstBackoff<<attempt + rand.N(firstBackoff)
}

// sleep reports whether it could wait. It does not start a wait that would pass the deadline.
func sleep(ctx context.Context, wait time.Duration) bool {
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < wait {
		return false
	}
	select {
	case <-time.After(wait):
		return true
	case <-ctx.Done():
		return false
	}
}

// Header returns an Authorize function that sends a fixed Authorization header.
func Header(value string) func(*http.Request) error {
	return func(r *http.Request) error {
		r.Header.Set("Authorization", value)
		return nil
	}
}
