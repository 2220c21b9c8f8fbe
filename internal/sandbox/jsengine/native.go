package jsengine

import (
	"crypto/md5"
	"crypto/rand"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"embed"
	"encoding/json"
	"fmt"
	"hash"
	"time"

	"github.com/brig-sandbox/brig/internal/egress/broker/clients"
	"github.com/brig-sandbox/brig/internal/sandbox/hostcall"
)

//go:embed js/*.js
var library embed.FS

// builtinSource returns a file of the library, as an expression whose value is a function.
func builtinSource(name string) (string, error) {
	if name == "make-host" {
		return clients.JavaScript(), nil
	}
	code, err := library.ReadFile("js/" + name + ".js")
	if name == "core" {
		return "(function (native) {" + string(code) + "\n})", err
	}
	return "(function (module, require, core) {" + string(code) + "\n})", err
}

// arguments are what JavaScript passed. One of the wrong type reads as empty.
type arguments []any

func pick[T any](args arguments, i int) (value T) {
	if i < len(args) {
		value, _ = args[i].(T)
	}
	return value
}

func (a arguments) text(i int) string  { return pick[string](a, i) }
func (a arguments) number(i int) int64 { return int64(pick[float64](a, i)) }

// bytes also takes a string, as UTF-8.
func (a arguments) bytes(i int) []byte {
	if text := a.text(i); text != "" {
		return encodeUTF8(text)
	}
	return pick[[]byte](a, i)
}

// Native serves native(operation, ...). A failure is thrown as a string, which js/core.js makes an Error of.
func (in *interpreter) Native(values []Value) Value {
	args := make(arguments, len(values), len(values)+1)
	for i, v := range values {
		args[i] = in.vm.Export(v)
	}
	operation, args := args.text(0), args[min(1, len(args)):]
	if operation == "evaluate" {
		return in.vm.Eval(args.text(0), args.text(1), int(args.number(2)))
	}
	result, err := in.perform(operation, args)
	if err != nil {
		return in.vm.Throw(in.vm.Import(err.Error()))
	}
	return in.vm.Import(result)
}

func (in *interpreter) perform(operation string, args arguments) (any, error) {
	p := in.program
	switch operation {
	case "write":
		_, err := p.Host.Stream(args.number(0)).Write(args.bytes(1))
		return nil, err
	case "now":
		return float64(time.Since(in.started)) / float64(time.Millisecond), nil
	case "start":
		go in.finish(pick[float64](args, 0), args.text(1), args[min(2, len(args)):], in.finished)
		return nil, nil
	case "wait":
		return in.wait(args.text(0), args[min(1, len(args)):])
	case "exit":
		in.stop(hostcall.Exit{Code: int(uint8(args.number(0))), Signal: int(args.number(1))})
	case "program":
		return asJSON(p, nil)
	case "source":
		return builtinSource(args.text(0))
	case "rewrite":
		if in.Rewrite != nil {
			return in.Rewrite(in.ctx, args.text(0), args.text(1))
		}
		return rewriteCell(args.text(0), args.text(1), true)
	case "forgetInterrupts":
		in.Interrupted()
		in.interrupted = false
		return nil, nil
	case "toBytes":
		return toBytes(args.text(0), args.text(1)), nil
	case "toText":
		return toText(args.bytes(0), args.text(1)), nil
	case "random":
		data := make([]byte, min(max(args.number(0), 0), 1<<16))
		_, err := rand.Read(data)
		return data, err
	case "hash":
		return digest(args.text(0), args.bytes(1))
	case "abandon":
		in.grants.release(args.number(0), false)
		return nil, nil
	}
	return performOnFiles(p.Host, operation, args)
}

func performOnFiles(host hostcall.Host, operation string, args arguments) (any, error) {
	call := hostcall.Call{Name: args.text(0)}
	switch operation {
	case "stat":
		return asJSON(host.Stat(call.Name))
	case "list":
		return asJSON(host.List(call.Name))
	case "readAt":
		reply, err := host(hostcall.Call{Op: hostcall.ReadAt, Name: call.Name, At: args.number(1), Size: args.number(2)})
		return reply.Data, err
	case "writeAt":
		end, err := host.WriteAt(call.Name, args.bytes(2), args.number(1))
		return float64(end), err
	case "truncate":
		call.Op, call.Size = hostcall.Truncate, args.number(1)
	case "mkdir":
		call.Op = hostcall.MakeDir
	case "remove":
		call.Op = hostcall.Remove
	case "rename":
		if call.Op, call.Data = hostcall.Rename, args.bytes(1); len(call.Data) > hostcall.MaxData {
			return nil, hostcall.Errno("ENAMETOOLONG")
		}
	default:
		return nil, hostcall.Errno("ENOSYS")
	}
	_, err := host(call)
	return nil, err
}

// finish performs an operation that may block, on a goroutine that does not touch the VM.
func (in *interpreter) finish(id float64, operation string, args arguments, to chan<- completion) {
	c := completion{id: id, err: hostcall.Errno("ENOSYS")}
	switch operation {
	case "read":
		reply, err := in.program.Host(hostcall.Call{Op: hostcall.Read, At: args.number(0), Size: hostcall.MaxData})
		c.value, c.err = reply.Data, err
	case "request":
		c.value, c.err = asJSON(in.grants.request(args.text(0), args.text(1), args.text(2), args.text(3), args.bytes(4)))
	case "body":
		c.value, c.err = in.grants.readBody(args.number(0))
	}
	select {
	case to <- c:
	case <-in.ctx.Done():
	}
}

// wait blocks the code until an operation is done, or the code is interrupted.
func (in *interpreter) wait(operation string, args arguments) (any, error) {
	done := make(chan completion, 1)
	go in.finish(0, operation, args, done)
	select {
	case c := <-done:
		return c.value, c.err
	case <-in.program.Interrupts:
		in.interrupted = true
	case <-in.ctx.Done():
	}
	return nil, hostcall.Errno("EINTR")
}

func asJSON[T any](v T, err error) (any, error) {
	if err != nil {
		return nil, err
	}
	data, err := json.Marshal(v)
	return string(data), err
}

func digest(algorithm string, data []byte) (any, error) {
	newHash := map[string]func() hash.Hash{"md5": md5.New, "sha1": sha1.New, "sha256": sha256.New, "sha384": sha512.New384, "sha512": sha512.New}[algorithm]
	if newHash == nil {
		return nil, fmt.Errorf("the digest %.40q is not supported: use md5, sha1, sha256, sha384 or sha512", algorithm)
	}
	h := newHash()
	h.Write(data)
	return h.Sum(nil), nil
}
