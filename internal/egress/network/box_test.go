package network

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/coder/websocket"
	"golang.org/x/net/dns/dnsmessage"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/caller"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func boxOf(t testing.TB, way Way, d Definition) *Box {
	t.Helper()
	s := &Set{Way: way}
	d.Name = "n"
	check(t, s.Add(d))
	b, err := s.Box(caller.Local, []string{"n"})
	check(t, err)
	t.Cleanup(b.Close)
	return b
}

// A world stands in for the resolver and the internet: every address leads to one server on loopback.
type world struct {
	mu                     sync.Mutex
	answers                []string // in turn, and then the last again
	asked, dialled, served []string
	server                 *httptest.Server
}

func newWorld(t testing.TB, secure bool, answers ...string) *world {
	w := &world{answers: append(answers, "93.184.216.34")[:max(1, len(answers))]}
	w.server = httptest.NewUnstartedServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		w.note(&w.served, r.Host+r.URL.Path)
		if r.URL.Path != "/socket" {
			_, _ = io.WriteString(reply, strings.Repeat("x", 1000))
		} else if conn, err := websocket.Accept(reply, r, nil); err == nil {
			kind, said, _ := conn.Read(r.Context())
			_ = conn.Write(r.Context(), kind, said)
			_ = conn.CloseNow()
		}
	}))
	if t.Cleanup(w.server.Close); secure {
		w.server.StartTLS()
	} else {
		w.server.Start()
	}
	return w
}

func (w *world) note(list *[]string, item string) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	*list = append(*list, item)
	return len(*list)
}

func (w *world) want(t *testing.T, what string, list *[]string, want string) {
	t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	if got := strings.Join(*list, " "); got != want {
		t.Errorf("%s %q, want %q", what, got, want)
	}
}

func (w *world) way() Way {
	return Way{
		lookUp: func(_ context.Context, name string) ([]netip.Addr, error) {
			return []netip.Addr{netip.MustParseAddr(w.answers[min(w.note(&w.asked, name), len(w.answers))-1])}, nil
		},
		dial: func(_ context.Context, address string) (net.Conn, error) {
			w.note(&w.dialled, address)
			return net.Dial("tcp", w.server.Listener.Addr().String())
		},
	}
}

// enter connects to a door as the agent does.
func enter(b *Box, door string) net.Conn {
	ours, theirs := net.Pipe()
	go b.Serve(door, theirs)
	return ours
}

// client sends everything through one door.
func client(b *Box, door string) *http.Client {
	transport := &http.Transport{
		DialContext:     func(context.Context, string, string) (net.Conn, error) { return enter(b, door), nil },
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
	}
	if door == proxyDoor {
		transport.Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: "proxy"})
	}
	return &http.Client{Transport: transport}
}

// get returns the status, or zero if the reply is not whole.
func get(c *http.Client, address string) int {
	reply, err := c.Get(address)
	if err != nil {
		return 0
	}
	defer reply.Body.Close()
	if _, err := io.Copy(io.Discard, reply.Body); err != nil {
		return 0
	}
	return reply.StatusCode
}

func wantRefusals(t *testing.T, b *Box, want string) {
	t.Helper()
	b.Close()
	var got []string
	for _, c := range b.Report().Connections {
		if c.Refused != "" {
			got = append(got, c.Refused)
		}
	}
	if strings.Join(got, " ") != want {
		t.Errorf("refused for %q, want %q", got, want)
	}
}

func TestANameIsResolvedOnceAndThatAddressIsDialled(t *testing.T) {
	w := newWorld(t, false, "93.184.216.34", "169.254.169.254")
	b := boxOf(t, w.way(), Definition{Allow: []string{"*", "db.test:5432", "127.0.0.1:5432"}, Addresses: map[string]string{"db.test": "10.0.0.7"}})
	var got []int
	for _, address := range []string{"a.test", "a.test", "[::ffff:127.0.0.1]", "db.test:5432", "db.test"} {
		got = append(got, get(client(b, proxyDoor), "http://"+address))
	}
	if !slices.Equal(got, []int{200, 403, 403, 200, 403}) {
		t.Errorf("statuses %v", got)
	}
	w.want(t, "looked up", &w.asked, "a.test a.test db.test")
	w.want(t, "dialled", &w.dialled, "93.184.216.34:80 10.0.0.7:5432")
	wantRefusals(t, b, "address address address")
}

func TestTheServerNameMustBeTheAllowedName(t *testing.T) {
	for _, port := range []string{":443", ":8443"} {
		w := newWorld(t, true)
		b := boxOf(t, w.way(), Definition{Allow: []string{"a.test" + port}})
		for site, want := range map[string]int{"a.test": 200, "A.test.": 200, "b.test": 0} {
			if got := get(client(b, "a.test"+port), "https://"+site); got != want {
				t.Errorf("%s%s: status %d, want %d", site, port, got, want)
			}
		}
		if got := get(client(b, proxyDoor), "https://a.test"+port); got != 200 {
			t.Errorf("through the proxy: status %d", got)
		}
		wantRefusals(t, b, "name")
	}
}

func TestEachRequestsHostMustBeTheAllowedName(t *testing.T) {
	const good = "GET /first HTTP/1.1\r\nHost: a.test\r\n\r\n"
	for _, c := range []struct{ door, sent, refused string }{
		{"a.test:80", "GET / HTTP/1.1\r\nHost: b.test\r\n\r\n", "name"},
		{"a.test:8080", "GET / HTTP/1.1\r\nHost: b.test\r\n\r\n", "name"},
		{"a.test:80", "GET http://b.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n", "name"},
		{"a.test:80", "CONNECT b.test:443 HTTP/1.1\r\nHost: a.test\r\n\r\n", "protocol"},
		{"a.test:80", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "protocol"},
		{"a.test:80", "\r\nget  / HTTP/1.1\nHost: b.test\n\n", "protocol"},
		{"a.test:80", good + "GET / HTTP/1.1\r\nHost: b.test\r\n\r\n", "name"},
		{"a.test:80", "GET /first HTTP/1.1\r\nHost: a.test\r\nUpgrade: websocket\r\n\r\nGET / HTTP/1.1\r\nHost: b.test\r\n\r\n", "name"},
		{"a.test:80", good + "GET /second HTTP/1.1\r\nHost: A.TEST:80\r\nConnection: close\r\n\r\n", ""},
	} {
		w := newWorld(t, false)
		b := boxOf(t, w.way(), Definition{Allow: []string{"a.test", "a.test:8080"}})
		conn := enter(b, c.door)
		go io.WriteString(conn, c.sent) //nolint:errcheck // it may be cut
		_, _ = io.Copy(io.Discard, conn)
		wantRefusals(t, b, c.refused)
		if w.server.Close(); slices.ContainsFunc(w.served, func(site string) bool { return strings.HasPrefix(site, "b.") }) || c.refused == "" && len(w.served) != 2 {
			t.Errorf("%q: the server saw %q", c.sent, w.served)
		}
	}
}

func TestAWebSocketPasses(t *testing.T) {
	b := boxOf(t, newWorld(t, false).way(), Definition{Allow: []string{"a.test"}})
	for _, door := range []string{"a.test:80", proxyDoor} {
		conn, _, err := websocket.Dial(t.Context(), "ws://a.test/socket", &websocket.DialOptions{HTTPClient: client(b, door)}) //nolint:bodyclose // the library's
		check(t, err)
		check(t, conn.Write(t.Context(), websocket.MessageText, []byte("ping")))
		if _, said, err := conn.Read(t.Context()); string(said) != "ping" {
			t.Errorf("%s: read %q, %v", door, said, err)
		}
		_ = conn.CloseNow()
	}
}

func query(t testing.TB, name string, kind dnsmessage.Type) []byte {
	packed, err := (&dnsmessage.Message{Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName(name), Type: kind, Class: dnsmessage.ClassINET}}}).Pack()
	check(t, err)
	return packed
}

func TestNoQueryLeaves(t *testing.T) {
	w := newWorld(t, false)
	b := boxOf(t, w.way(), Definition{Allow: []string{"*.a.test"}})
	ask := func(name string, kind dnsmessage.Type) (m dnsmessage.Message, doors map[string]string) {
		answer, doors := b.Answer(query(t, name, kind))
		check(t, m.Unpack(answer))
		return m, doors
	}
	m, doors := ask("Secret.A.test.", dnsmessage.TypeA)
	addr := netip.AddrFrom4(m.Answers[0].Body.(*dnsmessage.AResource).A)
	if !addr.IsLoopback() || len(doors) != 2 || doors[addr.String()+":443"] != "secret.a.test:443" {
		t.Errorf("the answer is %s, with the doors %v", addr, doors)
	}
	if m, doors = ask("secret.a.test.", dnsmessage.TypeTXT); m.RCode != dnsmessage.RCodeSuccess || len(m.Answers)+len(doors) > 0 {
		t.Errorf("TXT: %v", m)
	}
	for i := range 3 * mostRefusals {
		if m, doors = ask(fmt.Sprintf("n%d.b.test.", i), dnsmessage.TypeA); m.RCode != dnsmessage.RCodeNameError || doors != nil {
			t.Fatalf("an unlisted name: %v", m)
		}
	}
	w.want(t, "looked up", &w.asked, "")
	r := b.Report()
	if last := r.Connections[len(r.Connections)-1]; len(r.Connections) != mostRefusals+1 || last != (brig.Connection{Refused: "host", Count: 2 * mostRefusals}) {
		t.Errorf("%d entries, and the last is %+v", len(r.Connections), last)
	}
	if hint := b.Hint(r, true); !strings.Contains(hint, "n0.b.test is not allowed") || !strings.Contains(hint, "secret.a.test was looked up") || len(hint) > 1000 {
		t.Errorf("the hint is %q", hint)
	}
}

func TestBudgetsBoundConnectionsAndBytes(t *testing.T) {
	way := newWorld(t, false).way()
	for d, want := range map[*Definition][]int{{MaxConnections: 2}: {200, 200, 403}, {MaxBytes: 2000}: {200, 0, 403}} {
		d.Allow = []string{"a.test"}
		b := boxOf(t, way, *d)
		var got []int
		for range want {
			got = append(got, get(client(b, proxyDoor), "http://a.test"))
		}
		b.Close()
		total, r := int64(0), b.Report()
		for _, c := range r.Connections {
			total += c.Bytes
		}
		if !slices.Equal(got, want) || r.Connections[2].Refused != "budget" || d.MaxBytes > 0 && total != d.MaxBytes {
			t.Errorf("%+v: statuses %v, connections %+v", d, got, r.Connections)
		}
	}
}

func TestAnOpenConnectionIsListedAgainWithItsNewBytes(t *testing.T) {
	b := boxOf(t, newWorld(t, false).way(), Definition{Allow: []string{"a.test"}})
	c := client(b, "a.test:80")
	get(c, "http://a.test")
	first, idle := b.Report(), b.Report()
	get(c, "http://a.test")
	if second := b.Report(); len(first.Connections) != 1 || first.Connections[0].Bytes < 1000 || idle.Connections != nil || !slices.Equal(second.Connections, first.Connections) {
		t.Errorf("the reports are %+v, %+v and %+v", first, idle, second)
	}
}

func TestACompanysProxyCarriesAllButPinnedAddresses(t *testing.T) {
	w := newWorld(t, true, "93.184.216.34", "93.184.216.34", "93.184.216.34", "10.0.0.1")
	var seen []string
	proxy := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		if w.note(&seen, r.RequestURI); r.Header.Get("Proxy-Authorization") != "Basic dXNlcjpwdw==" {
			reply.WriteHeader(http.StatusProxyAuthRequired)
		} else if r.Method == http.MethodConnect {
			conn, _, _ := http.NewResponseController(reply).Hijack()
			server, _ := net.Dial("tcp", w.server.Listener.Addr().String())
			_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
			go func() { _, _ = io.Copy(server, conn); server.Close() }()
			go func() { _, _ = io.Copy(conn, server); conn.Close() }()
		}
	}))
	defer proxy.Close()
	way := Way{lookUp: w.way().lookUp, Proxy: &url.URL{Scheme: "http", User: url.UserPassword("user", "pw"), Host: proxy.Listener.Addr().String()}}
	own := fmt.Sprint("localhost:", w.server.Listener.Addr().(*net.TCPAddr).Port)
	b := boxOf(t, way, Definition{Allow: []string{"a.test", "*", own}})
	var got []int
	for _, address := range []string{"https://a.test", "http://a.test/page", "https://b.test", "http://a.test", "https://" + own} {
		got = append(got, get(client(b, proxyDoor), address))
	}
	if !slices.Equal(got, []int{200, 200, 200, 403, 200}) {
		t.Errorf("statuses %v", got)
	}
	w.want(t, "the proxy saw", &seen, "a.test:443 http://a.test/page 93.184.216.34:443")
}

// FuzzWhatTheCodeSends gives the same bytes to the resolver and to each kind of door.
func FuzzWhatTheCodeSends(f *testing.F) {
	f.Add([]byte("GET http://a.test/ HTTP/1.1\r\nHost: b.test\r\nContent-Length: 1\r\n\r\nxGET / HTTP/1.1\r\nHost: b.test\r\n\r\n"))
	f.Add([]byte("CONNECT a.test:80 HTTP/1.1\r\n\r\n\x16\x03\x01\x00\x01\x01"))
	f.Add(query(f, "a.test.", dnsmessage.TypeA))
	f.Fuzz(func(t *testing.T, sent []byte) {
		var servers sync.WaitGroup
		way := Way{dial: func(context.Context, string) (net.Conn, error) {
			ours, theirs := net.Pipe()
			servers.Go(func() {
				defer theirs.Close()
				for in := bufio.NewReader(theirs); ; {
					req, err := http.ReadRequest(in)
					if err != nil {
						return
					}
					if to, _ := parseTarget(req.Host, 0); to.host != "a.test" {
						t.Errorf("the server was asked for %q", req.Host)
					}
					_, _ = io.Copy(io.Discard, req.Body)
				}
			})
			return ours, nil
		}}
		b := boxOf(t, way, Definition{Allow: []string{"a.test"}, Addresses: map[string]string{"a.test": "127.0.0.1"}})
		b.Answer(sent)
		for _, door := range []string{proxyDoor, "a.test:80"} {
			conn := enter(b, door)
			go io.Copy(io.Discard, conn) //nolint:errcheck // it ends with the box
			_, _ = conn.Write(sent[:min(len(sent), 16<<10)])
		}
		b.Close()
		servers.Wait()
	})
}
