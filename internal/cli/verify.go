package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/bom"
	"github.com/brig-sandbox/brig/internal/base/dsse"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/strictjson"
	"github.com/brig-sandbox/brig/internal/cli/audit"
	"github.com/brig-sandbox/brig/internal/cli/terminal"
	"github.com/brig-sandbox/brig/internal/store/keys"
	"github.com/brig-sandbox/brig/internal/store/receiptlog"
	"github.com/brig-sandbox/brig/receipt"
)

type verifyOptions struct {
	key, request, code string
	floor              brig.Tier
	open, lineage      bool
	log                logOptions
}

// verified is what the files have shown. Under --log it has only Logs.
type verified struct {
	*audit.Findings
	Logs []receiptlog.Findings `json:"logs,omitempty"`
}

func verifyCommand(a *app) *cobra.Command {
	var o verifyOptions
	cmd := &cobra.Command{
		Use: "verify --key PEM FILE...", Short: "Check results against their receipts, offline",
		Long: "FILE, or - for stdin, holds one result as JSON, or as JSON Lines a session's results and closing receipt,\n" +
			"a batch's output or a log of receipts. A fork is followed back to its root through the files, in any order.\n" +
			"A log with a tree beside it must have every receipt of that tree. Give a rotated log's files oldest first, with --log.\n" +
			"The exit code is 0 if all of it holds, and 1 if it does not.",
		Example: "  brig key > key.pem\n  brig run --json hello.py > result.json\n  brig verify --key key.pem --code hello.py result.json",
		RunE: func(cmd *cobra.Command, args []string) error {
			if o.key = cmp.Or(o.key, os.Getenv("BRIG_PUBLIC_KEY")); o.key == "" || len(args) == 0 && o.log.tree == "" {
				return misuse(cmd, `give a FILE, and with --key the signer's public key, which "brig key" prints`)
			}
			if o.log.only = o.log.only || len(args) == 0; o.log.from < 0 || o.log.only && (o.lineage || o.code != "" || o.request != "") {
				return misuse(cmd, "--from is a count, and --log does not go with --lineage, --code or --request")
			}
			found, err := o.verify(args)
			if err != nil && !errors.Is(err, receipt.ErrInvalid) {
				return fault.New(brig.ErrInvalidRequest, "%w", err)
			}
			return printFindings(found, err, a.json)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.key, "key", "", "trust the public keys in this `PEM` file (default $BRIG_PUBLIC_KEY)")
	flags.StringVar(&o.request, "request", "", "require that the result answers the JSON request in `FILE`")
	flags.StringVar(&o.code, "code", "", "require that the code that ran is exactly `FILE`")
	flags.TextVar(&o.floor, "min-tier", brig.TierNone, "require that nothing ran behind a weaker wall than `TIER`")
	flags.BoolVar(&o.open, "open", false, "accept a session with no closing receipt, whose last calls may be missing")
	flags.BoolVar(&o.lineage, "lineage", false, "require the receipts of every snapshot that a run or session started from")
	flags.BoolVar(&o.log.only, "log", false, "check a log's signatures and that it is whole, and not its sessions; this takes any size")
	flags.StringArrayVar(&o.log.checkpoints, "checkpoint", nil, "require that the log continues the checkpoints in `FILE`, which you kept")
	flags.StringVar(&o.log.tree, "tree", "", "the `DIR` of the log's tree (default FILE.tree)")
	flags.Int64Var(&o.log.from, "from", 0, "accept that the log's first `N` receipts were discarded")
	flags.BoolVar(&a.json, "json", false, "print the outcome, with what each receipt says, as JSON")
	return cmd
}

func (o *verifyOptions) verify(names []string) (*verified, error) {
	trusted, err := keys.ReadPublic(o.key)
	if err != nil {
		return nil, fmt.Errorf("reading the public key: %w", err)
	}
	var files []audit.File
	for _, name := range names {
		file := os.Stdin
		if name != "-" {
			if file, err = os.Open(name); err != nil {
				return nil, err
			}
			defer file.Close()
		}
		files = append(files, audit.File{Name: name, Reader: file})
	}
	found := &verified{}
	if found.Logs, err = o.checkLogs(trusted, files); err != nil || o.log.only {
		return found, err
	}
	found.Findings, err = audit.Verify(trusted, files, audit.Options{Open: o.open, Lineage: o.lineage, Lines: strings.EqualFold(filepath.Ext(names[0]), ".jsonl")})
	if err != nil {
		return nil, err
	}
	for _, r := range found.Records {
		if err := o.checkFloor(r); err != nil {
			return nil, err
		}
	}
	if o.request == "" && o.code == "" {
		return found, nil
	}
	if len(found.Records) != 1 {
		return nil, errors.New("--request and --code need a file with one result")
	}
	return found, o.checkInput(found.Records[0])
}

func (o *verifyOptions) checkFloor(r *receipt.Record) error {
	if r.Sandbox != nil && r.Sandbox.Tier < o.floor {
		return fmt.Errorf("%w: the tier is %q and the floor is %q", receipt.ErrInvalid, r.Sandbox.Tier, o.floor)
	}
	return nil
}

func (o *verifyOptions) checkInput(r *receipt.Record) error {
	if o.code != "" {
		code, err := os.ReadFile(o.code)
		if err != nil {
			return err
		}
		var signed struct {
			Code string `json:"code_sha256"`
		}
		if r.Request != nil {
			signed.Code = r.Request.Code
		} else {
			_ = json.Unmarshal(r.Report, &signed) // a judgement's
		}
		// brig run reads a file by its byte order mark, and drops the mark.
		text, _ := bom.Decode(code)
		if signed.Code != dsse.Sum(code) && signed.Code != dsse.Sum(text) {
			return fmt.Errorf("%w: %s is not the code that the receipt records", receipt.ErrInvalid, o.code)
		}
	}
	if o.request == "" {
		return nil
	}
	data, err := os.ReadFile(o.request)
	if err != nil {
		return err
	}
	var req brig.Request
	if data, err = bom.Decode(data); err == nil {
		err = strictjson.Unmarshal(data, &req)
	}
	if err != nil {
		return fmt.Errorf("%s is not a request in JSON: %w", o.request, err)
	}
	return r.CheckRequest(req)
}

func printFindings(found *verified, failure error, asJSON bool) (err error) {
	switch {
	case failure != nil && asJSON:
		return cmp.Or(printJSON(map[string]any{"verified": false, "detail": failure.Error()}), error(exitCode(1)))
	case failure != nil:
		say("%v", failure)
		return exitCode(1)
	case asJSON:
		return printJSON(struct {
			Verified bool `json:"verified"`
			*verified
		}{true, found})
	case found.Findings == nil:
		_, err = fmt.Println("verified:", describeLog(found.Logs[0]))
		return err
	}
	parts := []string{english.Plural(len(found.Records), "receipt", ""), english.Plural(found.Results, "result", "")}
	if found.Closed > 0 {
		parts = append(parts, english.Plural(found.Closed, "whole session", ""))
	}
	if found.Ancestors > 0 {
		parts = append(parts, english.Plural(found.Ancestors, "session", "")+" up to a snapshot")
	}
	if found.Resumes > 0 {
		parts = append(parts, english.Plural(found.Resumes, "resume", ""))
	}
	followed := len(found.Origins) > 0
	for _, o := range found.Origins {
		if !o.Followed {
			followed = false
			say(`not followed to its root: the receipts of snapshot %s are missing, which "brig snapshot receipts" prints`, o.ID)
		}
	}
	if followed {
		parts = append(parts, "each fork followed to its root")
	}
	weakest := brig.TierVM + 1
	for _, r := range found.Records {
		if r.Sandbox != nil {
			weakest = min(weakest, r.Sandbox.Tier)
		}
	}
	if weakest <= brig.TierVM {
		parts = append(parts, "weakest tier "+weakest.String())
	}
	for _, l := range found.Logs {
		parts = append(parts, describeLog(l))
	}
	if found.Open > 0 {
		say("not shown to be whole: %s, with no closing receipt here", english.Plural(found.Open, "session", ""))
	}
	if found.Errors > 0 {
		say("not verified: %s, which nobody signs", english.Plural(found.Errors, "error", ""))
	}
	text := "verified: " + strings.Join(parts, ", ")
	for _, line := range summarize(found.Findings) {
		text += "\n  " + oneLine(line)
	}
	_, err = fmt.Println(terminal.Printable(text))
	return err
}
