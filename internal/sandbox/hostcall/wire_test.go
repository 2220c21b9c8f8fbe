package hostcall

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"testing"
)

func TestProgramCrossesTheLink(t *testing.T) {
	fromWorker, workerOut := io.Pipe()
	workerIn, toWorker := io.Pipe()
	defer toWorker.Close()
	go Work(workerIn, workerOut, func(_ context.Context, p *Program) Exit {
		_, _ = io.Copy(p.Host.Stream(Stdout), p.Host.Stream(Stdin))
		_, err := p.Host(Call{Op: Dial, Name: "absent"})
		_, _ = io.WriteString(p.Host.Stream(Stdout), p.Argv[0]+err.Error())
		return Exit{Code: 3, OutOfMemory: true}
	})
	input := strings.Repeat("x", 2*MaxData)
	var stdout strings.Builder
	streams := NewStreams(strings.NewReader(input), &stdout, io.Discard, nil, func(string) (io.ReadWriteCloser, error) { return nil, io.EOF })
	exit, err := Supervise(fromWorker, toWorker, &Program{Argv: []string{"name "}, Host: streams.Do})
	if err != nil || exit != (Exit{Code: 3, OutOfMemory: true}) || stdout.String() != input+"name ECONNREFUSED" {
		t.Errorf("got %+v, %v, and %d bytes", exit, err, stdout.Len())
	}
}

func encode(frames ...frame) []byte {
	var data bytes.Buffer
	for _, f := range frames {
		_ = newLink(nil, &data).send(f)
	}
	return data.Bytes()
}

func TestWorkerCannotHoardTheSupervisor(t *testing.T) {
	release := make(chan struct{})
	defer close(release)
	blocked := &Program{Host: func(Call) (Reply, error) { <-release; return Reply{}, nil }}
	read, exit := encode(frame{1, Call{Op: Read}}), encode(frame{Call: Call{Op: end}})
	for name, c := range map[string]struct {
		sent []byte
		want error
	}{
		"all that may wait": {append(bytes.Repeat(read, maxWaiting), exit...), nil},
		"one more":          {append(bytes.Repeat(read, maxWaiting+1), exit...), errBadFrame},
		"too much data":     {encode(frame{Call: Call{Op: end, Data: make([]byte, MaxData+1)}}), errBadFrame},
	} {
		if _, err := Supervise(bytes.NewReader(c.sent), io.Discard, blocked); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func FuzzSupervise(f *testing.F) {
	f.Add(encode(frame{1, Call{Op: Read, Size: -1}}, frame{Call: Call{Op: Write, At: Stdout, Data: []byte("x")}}, frame{Call: Call{Op: end, At: 300}}))
	f.Fuzz(func(t *testing.T, sent []byte) {
		streams := NewStreams(nil, io.Discard, io.Discard, nil, func(string) (io.ReadWriteCloser, error) { return nil, io.EOF })
		exit, _ := Supervise(bytes.NewReader(sent), io.Discard, &Program{Host: streams.Do})
		if exit.Code < 0 || exit.Code > 255 || exit.Signal < 0 || exit.Signal > 31 {
			t.Errorf("no process ends with %+v", exit)
		}
	})
}
