package simulator

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/brig-sandbox/brig/internal/sandbox/subprocess"
)

const role = "brig-simulator"

// CPU is what a worker may spend on compiling a module and on a whole episode, beside an allowance for its size.
var CPU = 10 * time.Second

// An order is a line to the worker. The first has the module and the key, and the rest have actions.
type order struct {
	Module  []byte    `json:",omitempty"`
	Key     []byte    `json:",omitempty"`
	Actions []float64 `json:",omitempty"`
}

type reply struct {
	Layout Layout `json:",omitzero"`
	Moment
	Error string `json:",omitempty"`
}

func init() {
	subprocess.Serve(role, func([]string) (subprocess.Main, error) { return serve, nil })
}

func serve(in io.Reader, out io.Writer) {
	orders, replies := json.NewDecoder(in), json.NewEncoder(out)
	var episode Simulator
	for o := (order{}); orders.Decode(&o) == nil; o = (order{}) {
		var r reply
		var err error
		if episode != nil {
			r.Moment, err = episode.Step(o.Actions)
		} else if module, failure := Compile(o.Module); failure != nil {
			err = failure
		} else {
			episode = module.New()
			r.Layout, r.Moment, err = episode.Start([32]byte(o.Key))
		}
		if err != nil {
			r = reply{Error: fmt.Sprintf("%.500s", err)}
		}
		if replies.Encode(r) != nil {
			return
		}
	}
}

// Confined returns an episode of a module that is not trusted. It is compiled and run in a worker, which
// ends with ctx.
func Confined(ctx context.Context, module []byte) (Simulator, error) {
	// Compiling costs in proportion to size, and a module in Go has several MiB before it has any code of its own.
	mib := int64(len(module) >> 20)
	w, err := subprocess.Start(ctx, role, nil, subprocess.Limits{CPU: CPU + time.Duration(mib)*2*time.Second, MemoryBytes: 4*maxMemoryBytes + mib*(32<<20)})
	if err != nil {
		return nil, err
	}
	replies := bufio.NewScanner(w)
	replies.Buffer(nil, 16*maxTextBytes)
	return &confined{worker: w, module: module, replies: replies, release: context.AfterFunc(ctx, w.Kill)}, nil
}

type confined struct {
	worker  *subprocess.Worker
	module  []byte
	replies *bufio.Scanner
	layout  Layout
	release func() bool
}

func (c *confined) Start(key [32]byte) (Layout, Moment, error) {
	r, err := c.ask(order{Module: c.module, Key: key[:]})
	if err == nil {
		c.layout = r.Layout
		err = errors.Join(c.layout.check(), c.layout.checkState(r.State))
	}
	return r.Layout, r.Moment, err
}

func (c *confined) Step(actions []float64) (Moment, error) {
	r, err := c.ask(order{Actions: actions})
	if err == nil {
		err = c.layout.checkState(r.State)
	}
	return r.Moment, err
}

func (c *confined) ask(o order) (r reply, err error) {
	if json.NewEncoder(c.worker).Encode(o) != nil || !c.replies.Scan() {
		exit := c.worker.Stop()
		if exit.Hit != "" {
			return r, fmt.Errorf("it reached its %s limit", exit.Hit)
		}
		return r, fmt.Errorf("its worker ended: %s", exit.Crash)
	}
	if err = json.Unmarshal(c.replies.Bytes(), &r); err == nil && r.Error != "" {
		err = errors.New(r.Error)
	}
	return r, err
}

func (c *confined) Close() {
	c.release()
	c.worker.Kill()
	c.worker.Stop()
}
