package hostcall

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"sync"
)

// A frame is a call, or with the same id its reply: the errno in Name, and N in At. Id 0 wants no reply.
type frame struct {
	id uint32
	Call
}

const (
	headerBytes = 4 + 1 + 8 + 8 + 2 + 4
	maxName     = 4096
	// maxWaiting bounds the calls that a worker can have waiting on streams.
	maxWaiting = 4 * maxStreams
)

var errBadFrame = errors.New("the worker broke its protocol")

// A link carries frames between a supervisor and its worker. Both are one executable, so it has no version.
type link struct {
	in  *bufio.Reader
	mu  sync.Mutex
	out io.Writer
	buf []byte
}

func newLink(in io.Reader, out io.Writer) *link {
	return &link{in: bufio.NewReaderSize(in, 32<<10), out: out}
}

func (l *link) send(f frame) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	order := binary.LittleEndian
	b := append(order.AppendUint32(l.buf[:0], f.id), byte(f.Op))
	b = order.AppendUint64(order.AppendUint64(b, uint64(f.At)), uint64(f.Size))
	b = order.AppendUint32(order.AppendUint16(b, uint16(len(f.Name))), uint32(len(f.Data)))
	l.buf = append(append(b, f.Name...), f.Data...)
	_, err := l.out.Write(l.buf)
	return err
}

func (l *link) receive(maxData uint32) (f frame, err error) {
	header, err := l.in.Peek(headerBytes)
	if err != nil {
		return f, err
	}
	order := binary.LittleEndian
	f.id, f.Op, f.At, f.Size = order.Uint32(header), Op(header[4]), int64(order.Uint64(header[5:])), int64(order.Uint64(header[13:]))
	name, data := order.Uint16(header[21:]), order.Uint32(header[23:])
	if name > maxName || data > maxData {
		return f, errBadFrame
	}
	_, _ = l.in.Discard(headerBytes)
	body := make([]byte, uint32(name)+data)
	_, err = io.ReadFull(l.in, body)
	f.Name, f.Data = string(body[:name]), body[name:]
	return f, err
}

// Supervise has a worker run a program, and answers its calls until it reports its exit. The worker is not trusted.
func Supervise(in io.Reader, out io.Writer, p *Program) (exit Exit, err error) {
	l := newLink(in, out)
	data, err := json.Marshal(p)
	if err == nil {
		err = l.send(frame{Call: Call{Op: begin, Data: data}})
	}
	if err != nil {
		return exit, err
	}
	done := make(chan struct{})
	defer close(done)
	go l.relay(p.Interrupts, done)
	waiting := make(chan struct{}, maxWaiting)
	for {
		f, err := l.receive(MaxData)
		switch {
		case err != nil:
			return exit, err
		case f.Op == end:
			return Exit{Code: int(uint8(f.At)), Signal: int(f.Size & 31), OutOfMemory: len(f.Data) > 0}, nil
		case !f.Op.OnStream() || f.IsOutput():
			l.answer(f, p.Host)
		case len(waiting) == cap(waiting):
			return exit, errBadFrame
		default:
			waiting <- struct{}{}
			go func() { l.answer(f, p.Host); <-waiting }()
		}
	}
}

// IsOutput is true of the calls that are sent without waiting for a reply, and served in order.
func (c Call) IsOutput() bool { return c.Op == Write && (c.At == Stdout || c.At == Stderr) }

func (l *link) relay(interrupts, done <-chan struct{}) {
	for {
		select {
		case <-interrupts:
			_ = l.send(frame{Call: Call{Op: interrupt}})
		case <-done:
			return
		}
	}
}

func (l *link) answer(f frame, host Host) {
	reply, err := host(f.Call)
	answer := frame{f.id, Call{At: reply.N, Data: reply.Data}}
	if err != nil {
		answer.Name = err.Error()
	}
	if f.id != 0 {
		_ = l.send(answer) // a dead worker shows when it is next read
	}
}

// Work is the worker's side of Supervise.
func Work(in io.Reader, out io.Writer, engine Engine) {
	c := &client{link: newLink(in, out), waiting: map[uint32]chan frame{}}
	first, err := c.receive(1 << 30)
	var p Program
	if err != nil || json.Unmarshal(first.Data, &p) != nil {
		return
	}
	interrupts := make(chan struct{}, 1)
	p.Host, p.Interrupts = c.do, interrupts
	go c.listen(interrupts)
	exit := engine(context.Background(), &p)
	last := Call{Op: end, At: int64(exit.Code), Size: int64(exit.Signal)}
	if exit.OutOfMemory {
		last.Data = []byte{1}
	}
	_ = c.send(frame{Call: last})
}

type client struct {
	*link
	mu      sync.Mutex
	lastID  uint32
	waiting map[uint32]chan frame
}

func (c *client) do(call Call) (Reply, error) {
	if len(call.Name) > maxName {
		return Reply{}, Errno("ENAMETOOLONG")
	}
	if call.IsOutput() {
		return Reply{}, c.send(frame{Call: call})
	}
	answered := make(chan frame, 1)
	c.mu.Lock()
	c.lastID = max(c.lastID+1, 1)
	id := c.lastID
	c.waiting[id] = answered
	c.mu.Unlock()
	if err := c.send(frame{id, call}); err != nil {
		return Reply{}, Errno("EPIPE")
	}
	answer := <-answered
	if answer.Name != "" {
		return Reply{}, Errno(answer.Name)
	}
	return Reply{answer.At, answer.Data}, nil
}

func (c *client) listen(interrupts chan<- struct{}) {
	for {
		f, err := c.receive(MaxData)
		if err != nil {
			return
		}
		c.mu.Lock()
		answered := c.waiting[f.id]
		delete(c.waiting, f.id)
		c.mu.Unlock()
		if answered != nil {
			answered <- f
		} else if f.Op == interrupt && len(interrupts) == 0 {
			interrupts <- struct{}{}
		}
	}
}
