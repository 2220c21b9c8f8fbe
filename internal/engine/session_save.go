package engine

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/store/layer"
	"github.com/brig-sandbox/brig/internal/store/snapshot"
	"github.com/brig-sandbox/brig/receipt"
)

// savedPrograms is what the engine knew of a session's processes. A Process of zero was not running.
type savedPrograms struct {
	Interpreters []savedInterpreter `json:"interpreters"`
	Commands     []savedCommand     `json:"commands"`
	LastCommand  int                `json:"last_command"`
}

type savedInterpreter struct {
	Name     string            `json:"name"`
	Kind     string            `json:"kind"`
	User     string            `json:"user,omitempty"`
	Dir      string            `json:"dir,omitempty"`
	Env      map[string]string `json:"env,omitempty"`
	Secrets  []string          `json:"secrets,omitempty"`
	Process  uint32            `json:"process,omitempty"`
	LastCell int               `json:"last_cell,omitempty"`
}

type savedCommand struct {
	ID          int            `json:"id"`
	Argv        []string       `json:"argv"`
	Process     uint32         `json:"process,omitempty"`
	Interactive bool           `json:"interactive,omitempty"`
	Terminal    *brig.Terminal `json:"terminal,omitempty"`
	CPU         time.Duration  `json:"cpu_ns,omitempty"`
	// Wall is what was left of the limit.
	Wall      time.Duration `json:"wall_ns,omitempty"`
	KeepBytes int           `json:"keep_bytes"`
	Stdout    []byte        `json:"stdout,omitempty"`
	Stderr    []byte        `json:"stderr,omitempty"`
	ExitCode  int           `json:"exit_code"`
	Signal    int           `json:"signal,omitempty"`
}

func (s *session) programs(box *sessionBox) (saved savedPrograms) {
	s.mu.Lock()
	slots, commands := slices.Clone(s.interpreters), slices.Clone(s.processes)
	saved.LastCommand = s.lastID
	s.mu.Unlock()
	for _, c := range slots {
		c.mu.Lock()
		one := savedInterpreter{Name: c.name, Kind: c.kind, User: c.user, Dir: c.dir, Env: maps.Clone(c.preset), Secrets: c.secrets}
		if in := c.running; in != nil && in.box == box && !closed(in.exited) {
			one.Process, one.LastCell = in.process.ID(), in.lastID
		}
		c.mu.Unlock()
		saved.Interpreters = append(saved.Interpreters, one)
	}
	for _, b := range commands {
		b.catchUp()
		one := savedCommand{ID: b.id, Argv: b.argv, Interactive: b.input != nil, Terminal: b.terminal, CPU: b.cpu, KeepBytes: b.keep, Stdout: b.stdout.peek(), Stderr: b.stderr.peek()}
		if closed(b.done) {
			one.ExitCode, one.Signal = b.exit.Code, b.exit.Signal
		} else if one.Process = b.process.ID(); b.wall > 0 {
			one.Wall = max(time.Millisecond, b.wall-time.Since(b.started))
		}
		saved.Commands = append(saved.Commands, one)
	}
	return saved
}

// catchUp takes in the output that a command which is held still has sent, and that was waiting for a reader.
// It has left the sandbox, so no checkpoint has it.
func (b *background) catchUp() {
	const quiet = 100 * time.Millisecond
	stretch := func(spare int) int { return b.stdout.stretch(spare) + b.stderr.stretch(spare) }
	if b.waiting.Load() == 0 {
		return
	}
	defer stretch(0)
	for before, now := -1, stretch(2*maxUnread); now > before; before, now = now, stretch(2*maxUnread) {
		b.stirred.ring()
		time.Sleep(quiet)
	}
}

// record describes something that happened to the session as a whole.
func (s *session) record(kind receipt.Kind, about *receipt.SnapshotRef) *receipt.Record {
	record := &receipt.Record{Kind: kind, Snapshot: about, Sandbox: describeSandbox(&job{choice: s.choice, limits: s.limits, networks: s.networks, ground: s.ground})}
	s.networks.account(record)
	return record
}

func (s *session) Snapshot(ctx context.Context, req brig.SnapshotRequest) (*brig.Snapshot, error) {
	if err := req.Validate(); err != nil {
		return nil, err
	}
	ctx, leave, err := s.enter(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()
	if req.MinimumKept == brig.KeptMemory && !s.provider.Capabilities().Memory {
		return nil, s.lacks(`keeps only files in a snapshot here, and min_kept is "memory"`)
	}
	if err := take(ctx, s.turn); err != nil {
		return nil, err
	}
	defer func() { <-s.turn }()
	if err := s.chain.room(); err != nil {
		return nil, err
	}
	made, err := s.save(ctx, saving{floor: req.MinimumKept, filesOnly: req.FilesOnly, record: snapshot.Record{Snapshot: brig.Snapshot{Name: req.Name, Labels: req.Labels}}})
	return made, s.blame(err)
}

// A saving says what kind of snapshot to make.
type saving struct {
	floor     brig.Kept
	filesOnly bool
	record    snapshot.Record
	options   []snapshot.Option
	// tenure is set for a pause. After one that succeeds, the code stays stopped.
	tenure *savedTenure
}

// save needs the session's turn. Whatever fails, the session goes on.
func (s *session) save(ctx context.Context, how saving) (_ *brig.Snapshot, err error) {
	box, err := s.currentBox(ctx)
	if err != nil {
		return nil, err
	}
	var parent *snapshot.Held
	if s.writable { // any other box exports its files whole
		parent = s.ground.held
	}
	draft, err := s.e.config.Snapshots.Begin(ctx, caller.Identity{Name: s.caller, ID: s.callerID}, parent, how.options...)
	if err != nil {
		return nil, fault.Before(err)
	}
	defer draft.Abort()

	s.keeper.standBack()
	defer s.keeper.runEnds()
	stopped := false
	stop := func() {
		stopped = true
		_ = box.SignalAll(ctx, sigStop) // a box that cannot has nothing that runs between calls
	}
	goOn := func() {
		if stopped && box.SignalAll(context.WithoutCancel(ctx), sigContinue) != nil && s.provider.Capabilities().Linux {
			box.Close() // it is no use now
		}
		stopped = false
	}
	defer func() {
		if err != nil {
			goOn()
		}
	}()
	if how.tenure != nil {
		stop()
	}
	made, programs, err := s.capture(ctx, box, draft, &how, stop)
	if err != nil {
		return nil, fault.Before(err)
	}
	if how.tenure == nil {
		goOn()
	}
	return s.publish(ctx, draft, how, made, programs)
}

// capture fills a draft with the files, and with the memory if it can.
func (s *session) capture(ctx context.Context, box *sessionBox, draft *snapshot.Draft, how *saving, stop func()) (made snapshot.Sealed, programs savedPrograms, err error) {
	var exported bool
	var exportErr error
	export := func() error {
		exported, programs = true, s.programs(box)
		exportErr = writeLayer(draft.Layer(), func(w *layer.Writer) error { return box.Export(ctx, w, provider.Written) })
		return exportErr
	}
	if s.provider.Capabilities().Memory && !how.filesOnly {
		if how.record.Runtime, err = box.Checkpoint(ctx, draft.MemoryDir(), export); err == nil {
			made, err = draft.Seal()
		}
		switch {
		case err == nil || exportErr != nil:
			return made, programs, explainExport(cmp.Or(exportErr, err))
		case how.floor == brig.KeptMemory && !errors.Is(err, brig.ErrTooLarge):
			return made, programs, fault.New(brig.ErrUnsupported, `the session's memory cannot be saved, and min_kept is "memory": %w`, err)
		case how.floor == brig.KeptMemory:
			return made, programs, err
		}
		if how.record.Runtime, err = "", draft.DropMemory(); err != nil {
			return made, programs, err
		}
	}
	if !exported {
		stop()
		if err := export(); err != nil {
			return made, programs, explainExport(err)
		}
	}
	made, err = draft.Seal()
	return made, programs, err
}

func explainExport(err error) error {
	if errors.Is(err, layer.ErrPathTooLong) || errors.Is(err, layer.ErrAttrsTooLarge) {
		return fault.New(brig.ErrTooLarge, "the session's files cannot be saved: %w", err)
	}
	return err
}

// publish signs a sealed draft into the chain, and commits it with that chain.
func (s *session) publish(ctx context.Context, draft *snapshot.Draft, how saving, made snapshot.Sealed, programs savedPrograms) (*brig.Snapshot, error) {
	for _, one := range programs.Interpreters {
		for _, name := range one.Secrets {
			if made.Kept != brig.KeptMemory {
				delete(one.Env, name)
			}
		}
	}
	earlier, err := lineage(s.ground.held)
	if err == nil {
		err = errors.Join(attach(draft, earlierReceipts, earlier), attach(draft, programsFile, programs))
	}
	if err == nil && how.tenure != nil {
		err = s.attachOrigin(ctx, draft)
	}
	if err != nil {
		return nil, fault.Before(err)
	}
	kind := receipt.Snapshot
	if how.tenure != nil {
		kind = receipt.Pause
		s.settleCommands()
	}
	signed, err := s.e.link(s.chain, s.record(kind, describeSealed(made)))
	if err != nil {
		return nil, err
	}
	own, err := s.chain.receipts()
	if err == nil { // calls on files go on beside a snapshot
		err = attach(draft, ownReceipts, own[:1+slices.IndexFunc(own, func(r brig.Receipt) bool { return bytes.Equal(r.Payload, signed.Payload) })])
	}
	r := how.record
	if r.Owner, r.Provider, r.Writable = s.owner, s.provider.Name(), s.writable; s.root != nil {
		r.ImageDigest = s.root.Digest
	}
	if s.ground.image != nil {
		r.Image = s.ground.image.Name
	}
	var stored *brig.Snapshot
	if err == nil {
		stored, err = commit(ctx, draft, r, savedState{Limits: s.limits, Pause: how.tenure}, signed)
	}
	if err != nil { // the chain must not end on a snapshot that does not exist
		_, err = s.e.note(s.chain, &receipt.Record{Kind: kind, Snapshot: describeSealed(made)}, fault.From(err))
	}
	return stored, err
}

func (s *session) settleCommands() {
	s.mu.Lock()
	commands := slices.Clone(s.processes)
	s.mu.Unlock()
	for _, b := range commands {
		b.settle()
	}
}
