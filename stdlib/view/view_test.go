package view

import (
	"math/rand/v2"
	"net/mail"
	"net/url"
	"path"
	"strings"
	"testing"
)

const unreadable = "unreadable"

func shown(text []byte, ok bool) string {
	if !ok {
		return unreadable
	}
	return string(text)
}

func TestPath(t *testing.T) {
	for text, want := range map[string]string{
		"/docs/../hr/pay.csv": "/hr/pay.csv", "a//b/./c/": "/work/a/b/c", "../../..": "/", "~": "/home/ana",
		"~/.ssh/../x": "/home/ana/x", "a/~/b": "/work/a/~/b", "résumé 1.txt": "/work/résumé 1.txt",
		"": unreadable, "~bob/x": unreadable, " /etc/x": unreadable, ".env\n": unreadable, "a\x00b": unreadable,
		"$HOME/x": unreadable, "FILE:///etc/x": unreadable,
		strings.Repeat("/a", maxFolders+1): unreadable, strings.Repeat("a", maxPath): unreadable, strings.Repeat("a/../", maxPath): "/work",
	} {
		if got := shown(AppendPath(nil, text, "/work", "/home/ana", true)); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
	if got := shown(AppendPath([]byte("x"), "link/../a", "/work", "", false)); got != "x/work/link/../a" {
		t.Errorf("not cleaned: got %q", got)
	}
}

func TestURL(t *testing.T) {
	for text, want := range map[string]string{
		"HTTPS://Example.COM.:443/a/../b?q#f":  "https example.com /b",
		" https://example.com ":                "https example.com /",
		"https://example.com.evil.test/":       "https example.com.evil.test /",
		"https://example.com@evil.test/":       "https evil.test /",
		"https://evil.test#@example.com/":      "https evil.test /",
		"https://evil.test?@example.com/":      "https evil.test /",
		"http://[::FFFF:7f00:1]:80/%61/%2e%2E": "http 127.0.0.1 /",
		"http://[0:0::1]/a%20b":                "http ::1 /a b",
		"file:///etc/passwd":                   "file  /etc/passwd",
		`https://example.com\@evil.test/`:      "https unreadable unreadable",
		"https://a@b@example.com/":             "https unreadable /",
		"https://ex%61mple.com/":               "https unreadable /",
		"https://exämple.com/":                 "https unreadable /",
		"https://example.com:x/":               "https unreadable /",
		"http://2130706433/":                   "http unreadable /",
		"http://0x7f.0.0.0x1/":                 "http unreadable /",
		"http://017.0.0.1/":                    "http unreadable /",
		"https:///example.com":                 "https unreadable unreadable",
		"https:example.com":                    "https unreadable unreadable",
		"https://example.com/a%2f..%2fb":       "https example.com unreadable",
		"https://example.com/a/..;/b":          "https example.com unreadable",
		"https://example.com//b":               "https example.com unreadable",
		"https://example.com/%6":               "https example.com unreadable",
		"https://exam\nple.com/":               "unreadable unreadable unreadable",
		"example.com/a":                        "unreadable unreadable unreadable",
		"localhost:8080":                       "unreadable unreadable unreadable",
	} {
		got := shown(AppendScheme(nil, text)) + " " + shown(AppendHost(nil, text)) + " " + shown(AppendURLPath(nil, text))
		if got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestEmails(t *testing.T) {
	for text, want := range map[string]string{
		"":                "",
		"Ana@Example.COM": "Ana@example.com\n",
		`"Kim, Jo" <k@a.org>; José (HR) <j@b.org>,`: "k@a.org\nj@b.org\n",
		`"a@b.org" <a@b.org>`:                       "a@b.org\n",
		"a@b.org c@d.org":                           unreadable,
		"a@b.org <c@d.org>":                         unreadable,
		"<a@b.org> c@d.org":                         unreadable,
		`"x, c@d.org" <a@b.org>`:                    unreadable,
		"a@b.org\nBcc: c@d.org":                     unreadable,
		"c%d.org@b.org":                             unreadable,
		"a@b.org, everyone":                         unreadable,
		"=?utf-8?q?c=40d.org?= <a@b.org>":           unreadable,
		`"open <a@b.org>`:                           unreadable,
	} {
		if got := shown(AppendEmails(nil, text)); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestOrdinaryTextDoesNotAllocate(t *testing.T) {
	dst := make([]byte, 0, 256)
	n := testing.AllocsPerRun(100, func() {
		AppendPath(dst, "../src/./main.go", "/work/api", "/home/ana", true)
		AppendScheme(dst, "https://example.com/a")
		AppendHost(dst, "https://ana@10.0.0.1:8080/a")
		AppendURLPath(dst, "https://example.com/a/../b%20c?q")
		AppendEmails(dst, "Ana <ana@example.com>, kim@example.org")
	})
	if n != 0 {
		t.Fatalf("%v allocations", n)
	}
}

// Whatever a view calls readable, Go's own parsers must read the same way or refuse.
func FuzzViews(f *testing.F) {
	for _, seed := range []string{"../a/../../b//.", "a/..", "/..", "https://a:b@Example.com:1/x/../y", "A <a@b.c>, d@e.f"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if got, ok := AppendPath(nil, text, "", "", true); ok && string(got) != path.Clean(text) {
			t.Errorf("path: got %q, want %q", got, path.Clean(text))
		}
		AppendURLPath(nil, text)
		if got, ok := AppendHost(nil, text); ok && !strings.Contains(text, "[") {
			if u, err := url.Parse(text); err == nil && strings.TrimSuffix(strings.ToLower(u.Hostname()), ".") != string(got) {
				t.Errorf("host: got %q, want %q", got, u.Hostname())
			}
		}
		if got, ok := AppendEmails(nil, text); ok {
			list, _ := mail.ParseAddressList(text)
			for _, entry := range list {
				if !strings.Contains(strings.ToLower(string(got)), strings.ToLower(strings.TrimSuffix(entry.Address, "."))+"\n") {
					t.Errorf("emails: %q lacks %q", got, entry.Address)
				}
			}
		}
	})
}

func TestShortCutsAgreeWithTheLongWay(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 0))
	for range 50_000 {
		text := make([]byte, 1+r.IntN(8))
		for i := range text {
			text[i] = "aaaz0x./@"[r.IntN(9)]
		}
		if got, _ := AppendPath(nil, string(text), "", "", true); string(got) != path.Clean(string(text)) {
			t.Fatalf("%s is cleaned to %s", text, got)
		}
		// A leading space sends an address the long way.
		fast, okFast := AppendEmails(nil, string(text))
		if long, okLong := AppendEmails(nil, " "+string(text)); okFast != okLong || string(fast) != string(long) {
			t.Fatalf("%s is read as %q and as %q", text, fast, long)
		}
	}
}
