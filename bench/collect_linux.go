package main

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/daemontest"
)

func collectOverHTTP(b *bench) error {
	const runs, size = 12, 250 << 20
	d, _ := b.daemon(`providers = ["native"]`)
	b.check(collectPattern(b, d, "warm", 1<<20))
	before, err := d.PeakBytes()
	b.check(err)
	var seconds []float64
	for range b.n {
		var all sync.WaitGroup
		errs, start := make([]error, runs), time.Now()
		for i := range runs {
			all.Go(func() { errs[i] = collectPattern(b, d, fmt.Sprintf("this is run %d", i), size) })
		}
		all.Wait()
		b.check(errors.Join(errs...))
		seconds = append(seconds, time.Since(start).Seconds())
	}
	after, err := d.PeakBytes()
	b.check(err)
	b.table("12 runs that each collect 250 MiB", "s").add("until every byte is checked", seconds...)
	memory := b.table("the daemon's peak resident memory", "MiB")
	memory.add("before", float64(before)/(1<<20))
	memory.add("after", float64(after)/(1<<20))
	b.atMost("growth of the daemon's peak, in MiB", float64(after-before)/(1<<20), 256)
	return nil
}

// collectPattern has a run fill a file with one line, and checks the bytes as they come.
func collectPattern(b *bench, d *daemontest.Daemon, line string, size int64) error {
	body, _ := json.Marshal(brig.Request{
		Argv: []string{"sh", "-c", fmt.Sprintf("yes %s | head -c %d >a", line, size)}, Collect: []string{"a"}, Limits: brig.Limits{Wall: 5 * time.Minute},
	})
	req, _ := http.NewRequestWithContext(b.ctx, "POST", d.URL+"/v1/runs", bytes.NewReader(body))
	req.Header.Set("Authorization", "Bearer "+d.Token)
	reply, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	in, head := bufio.NewReaderSize(reply.Body, 256<<10), ""
	for !strings.HasSuffix(head, `"base64":"`) {
		more, err := in.ReadString('"')
		if head += more; err != nil {
			return fmt.Errorf("the reply has no file: %.500s", head)
		}
	}
	got, want := sha256.New(), sha256.New()
	content := io.LimitReader(in, int64(base64.StdEncoding.EncodedLen(int(size))))
	if _, err := io.Copy(got, base64.NewDecoder(base64.StdEncoding, content)); err != nil {
		return err
	}
	_, _ = io.CopyN(want, &repeated{block: []byte(strings.Repeat(line+"\n", 4096))}, size)
	tail, err := io.ReadAll(in)
	var res brig.Result
	if err = errors.Join(err, json.Unmarshal(append([]byte(head), tail...), &res)); err != nil {
		return err
	}
	if res.Status != brig.OK || !bytes.Equal(got.Sum(nil), want.Sum(nil)) || !bytes.Contains(res.Receipt.Payload, fmt.Appendf(nil, "%x", want.Sum(nil))) {
		return fmt.Errorf("%q: the status is %s, and the file or its digest in the receipt is wrong", line, res.Status)
	}
	return nil
}
