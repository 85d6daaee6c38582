package server

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/appa-lang/appa/adapters/wire"
)

// stall is a client that sends so many bytes and then nothing, until it is cut off.
type stall struct {
	left        int
	silent, cut chan struct{}
}

func (s *stall) Read(p []byte) (int, error) {
	if n := min(s.left, len(p)); n > 0 {
		s.left -= n
		return n, nil
	}
	close(s.silent)
	<-s.cut
	return 0, os.ErrDeadlineExceeded
}

func (s *stall) SetReadDeadline(time.Time) error {
	close(s.cut)
	return nil
}

func TestTheLongestSilentUploadsAreCutOff(t *testing.T) {
	const room, surplus = 4 << 20, 5
	var us uploads
	var clients []*stall
	ended := make(chan error)
	for i := range maxHeld/room + surplus {
		client := &stall{room - 1, make(chan struct{}), make(chan struct{})}
		clients = append(clients, client)
		go func() {
			_, err := us.receive(client, client, []int{wire.MaxEnvelope, chunked}[i%2])
			ended <- err
		}()
		<-client.silent
	}
	for i, client := range clients {
		select {
		case <-client.cut:
			if i >= surplus {
				t.Errorf("upload %d is cut off", i)
			}
		default:
			if close(client.cut); i < surplus {
				t.Errorf("upload %d goes on", i)
			}
		}
		if err := <-ended; !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("an upload ends with %v", err)
		}
	}
	if us.held != 0 || len(us.open) != 0 {
		t.Errorf("%d bytes of %d uploads still count", us.held, len(us.open))
	}
}

// send writes a request with no more to come, and returns the answer's status and body.
func send(t *testing.T, l *load, framing string, body []byte) (int, string) {
	conn, err := net.Dial("tcp", strings.TrimPrefix(l.URL, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_, errHead := fmt.Fprintf(conn, "POST /hook HTTP/1.1\r\nHost: localhost\r\n%s\r\n\r\n", framing)
	_, errBody := conn.Write(body)
	errEnd := conn.(halfCloser).CloseWrite()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err := errors.Join(errHead, errBody, errEnd, err); err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(answer)
}

func TestBodiesOfEverySizeAndFraming(t *testing.T) {
	l := startLoad(t)
	const ping = `{"protocol":1,"adapter":"generic","event":"ping"}`
	for _, size := range []int{len(ping), prefetched, prefetched + 1, 2 * prefetched, smallBody + 1, wire.MaxEnvelope, wire.MaxEnvelope + 1} {
		body, want := append([]byte(ping), bytes.Repeat([]byte(" "), size-len(ping))...), http.StatusOK
		if size > wire.MaxEnvelope {
			want = http.StatusRequestEntityTooLarge
		}
		for framing, sent := range map[string][]byte{
			fmt.Sprint("Content-Length: ", size): body,
			"Transfer-Encoding: chunked":         fmt.Appendf(nil, "%x\r\n%s\r\n0\r\n\r\n", size, body),
		} {
			if status, answer := send(t, l, framing, sent); status != want {
				t.Errorf("%d bytes, %s: %d %s", size, framing, status, answer)
			}
		}
	}
}

func TestAnAnnouncedLengthTakesNoRoomAndIsNotTakenForTheEnd(t *testing.T) {
	l := startLoad(t)
	body := `{"protocol":1,"adapter":"generic","event":"ping"}` + strings.Repeat(" ", 2*prefetched)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for framing, sent := range map[string]string{"Content-Length: 16000000": body, "Transfer-Encoding: chunked": "f00000\r\n" + body} {
		if status, answer := send(t, l, framing, []byte(sent)); status != http.StatusBadRequest {
			t.Errorf("%s, cut short: %d %s", framing, status, answer)
		}
	}
	if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 8<<20 {
		t.Errorf("%d bytes were allocated", after.TotalAlloc-before.TotalAlloc)
	}
}
