//go:build linux

package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/receipt"
)

// verifiedOneIn spares the cores: checking a receipt costs a good part of what the run did.
const verifiedOneIn = 32

// A leanClient sends the cheapest run down one connection. It checks every answer, and some of the receipts.
type leanClient struct {
	*soak
	address, token string
	keys           *receipt.Keys
	files          []byte

	conn    net.Conn
	replies *bufio.Reader
	body    bytes.Buffer
	sent    int
}

func (s *soak) lean(v *server, caller string) *leanClient {
	keys, err := receipt.ParseKeys([]byte(v.Load().PublicKey))
	if err != nil {
		panic(err) // the ordinary client has taken them already
	}
	files, _ := json.Marshal(flip("").req.Files)
	return &leanClient{soak: s, address: strings.TrimPrefix(v.Load().URL, "http://"), token: v.tokens[caller], keys: keys, files: files}
}

func (c *leanClient) hangUp() {
	if c.conn != nil {
		c.conn.Close()
		c.conn = nil
	}
}

func (c *leanClient) run(ctx context.Context) error {
	id := c.newID()
	status, err := c.post(ctx, fmt.Appendf(nil, `{"argv":["./a",%q],"files":%s,"nonce":%[1]q}`, id, c.files))
	if err != nil {
		c.hangUp()
		return fault.New(brig.ErrInternal, "%w", err)
	}
	var refusal brig.Error
	if status != http.StatusOK && json.Unmarshal(c.body.Bytes(), &refusal) == nil {
		return &refusal
	}
	var res struct {
		Status         brig.Status
		Stdout, Stderr string
	}
	if json.Unmarshal(c.body.Bytes(), &res) != nil || res.Status != brig.OK || res.Stdout != flipped(id) || res.Stderr != "" {
		return fmt.Errorf("%w to %s: %.400s", errWrong, id, &c.body)
	}
	if c.sent++; c.sent%verifiedOneIn == 1 {
		var whole brig.Result
		req := flip(id).req
		if req.Nonce, err = id, json.Unmarshal(c.body.Bytes(), &whole); err == nil {
			_, err = c.keys.VerifyRun(req, &whole)
		}
	}
	if err == nil {
		c.answers.Add(1)
	}
	return err
}

func (c *leanClient) post(ctx context.Context, body []byte) (status int, err error) {
	if c.conn == nil {
		if c.conn, err = net.Dial("tcp", c.address); err != nil {
			return 0, err
		}
		c.replies = bufio.NewReaderSize(c.conn, 16<<10)
	}
	deadline, _ := ctx.Deadline()
	_ = c.conn.SetDeadline(deadline)
	const head = "POST /v1/runs HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s"
	if _, err := fmt.Fprintf(c.conn, head, c.address, c.token, len(body), body); err != nil {
		return 0, err
	}
	reply, err := http.ReadResponse(c.replies, nil)
	if err != nil {
		return 0, err
	}
	defer reply.Body.Close()
	c.body.Reset()
	if _, err = c.body.ReadFrom(reply.Body); reply.Close {
		c.hangUp()
	}
	return reply.StatusCode, err
}
