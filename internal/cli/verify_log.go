package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/brig-sandbox/brig/internal/base/bom"
	"github.com/brig-sandbox/brig/internal/cli/audit"
	"github.com/brig-sandbox/brig/internal/store/receiptlog"
	"github.com/brig-sandbox/brig/receipt"
)

// logOptions are those of "brig verify" for a log of receipts.
type logOptions struct {
	only        bool
	tree        string
	checkpoints []string
	from        int64
}

// asked says that every file is a part of the log.
func (o *logOptions) asked() bool {
	return o.only || o.tree != "" || len(o.checkpoints) > 0 || o.from > 0
}

func hasTree(name string) bool {
	_, err := os.Stat(receiptlog.TreeOf(name))
	return err == nil
}

// checkLogs compares logs with their trees. Unless that is all, it leaves their whole lines in files to be read again.
func (o *verifyOptions) checkLogs(trusted *receipt.Keys, files []audit.File) (found []receiptlog.Findings, err error) {
	if o.log.asked() {
		tree := o.log.tree
		if tree == "" {
			i := slices.IndexFunc(files, func(f audit.File) bool { return hasTree(f.Name) })
			tree = receiptlog.TreeOf(files[max(i, 0)].Name)
		}
		one, err := o.checkLog(trusted, tree, files)
		return []receiptlog.Findings{one}, err
	}
	for i, file := range files {
		if !hasTree(file.Name) {
			continue
		}
		one, err := o.checkLog(trusted, receiptlog.TreeOf(file.Name), files[i:i+1])
		if err != nil {
			return nil, err
		}
		found = append(found, one)
	}
	return found, nil
}

func (o *verifyOptions) checkLog(trusted *receipt.Keys, tree string, files []audit.File) (none receiptlog.Findings, err error) {
	var kept [][]string
	for _, name := range o.log.checkpoints {
		group, err := readCheckpoints(name)
		if err != nil {
			return none, err
		}
		kept = append(kept, group)
	}
	from := o.log.from
	if len(files) == 0 {
		from = math.MaxInt64
	}
	check, err := receiptlog.OpenCheck(trusted, tree, kept, from)
	if err != nil {
		return none, err
	}
	defer check.Close()
	for i, file := range files {
		whole := new(bytes.Buffer)
		err := check.Read(file.Name, bom.NewReader(file), func(line []byte, r *receipt.Record) error {
			if !o.log.only {
				whole.Write(line)
			}
			return o.checkFloor(r)
		})
		if files[i].Reader = whole; err != nil {
			return none, err
		}
	}
	return check.Findings, check.Finish()
}

// readCheckpoints takes a copy of a tree's checkpoint, or replies of /v1/info.
func readCheckpoints(name string) (group []string, err error) {
	text, err := os.ReadFile(name)
	if err == nil {
		text, err = bom.Decode(text)
	}
	if err != nil {
		return nil, err
	}
	if text = bytes.TrimSpace(text); !bytes.HasPrefix(text, []byte("{")) {
		return []string{strings.ReplaceAll(string(text), "\r\n", "\n") + "\n"}, nil
	}
	for in := json.NewDecoder(bytes.NewReader(text)); in.More(); {
		var info struct{ Checkpoints []string }
		if err := in.Decode(&info); err != nil {
			return nil, fmt.Errorf("%s is not a checkpoint, or replies of /v1/info: %w", name, err)
		}
		group = append(group, info.Checkpoints...)
	}
	if len(group) == 0 {
		return nil, fmt.Errorf("%s has no checkpoints: the daemon needs log under [receipts], and a receipt in it", name)
	}
	return group, nil
}

// describeLog says on stderr what is not shown, and returns what is.
func describeLog(l receiptlog.Findings) string {
	count := func(n int64, noun string) string { return english.Plural(int(n), noun, "") }
	if l.Kept == 0 {
		say("not shown: that the log was not cut back or replaced together with its tree, which --checkpoint shows")
	}
	if l.Size > l.Signed {
		say("not signed yet: the log's last %s", count(l.Size-l.Signed, "receipt"))
	}
	if l.Outside > 0 {
		say("not covered: %s, which the tree does not have in that place", count(int64(l.Outside), "receipt"))
	}
	if l.Torn > 0 {
		say("skipped: %s, as a crash leaves", count(int64(l.Torn), "torn line"))
	}
	text := fmt.Sprintf("a log with all of its %s", count(l.Size, "receipt"))
	if l.From == l.Size {
		text = fmt.Sprintf("a tree of %s, without their lines", count(l.Size, "receipt"))
	} else if l.From > 0 {
		text = fmt.Sprintf("a log with the last %d of its %s", l.Size-l.From, count(l.Size, "receipt"))
	}
	if l.Kept > 0 {
		text += fmt.Sprintf(", the first %d under your checkpoint", l.Kept)
	}
	return text
}
