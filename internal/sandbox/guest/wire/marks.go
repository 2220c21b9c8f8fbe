package wire

// A Mark stands where the header of an smux frame would, and takes the link through a checkpoint.
//
// The host sends Pause, and the agent answers Paused. Nothing is then on its way in either direction, and the
// sandbox can be saved. The agent that was saved next reads Continue. Each copy of it reads Restart, drops its
// streams, and waits for a Hello.
type Mark byte

// The marks.
const (
	Pause Mark = iota + 1
	Paused
	Continue
	Restart
)

const (
	// MuxHeaderBytes is the size of an smux frame's header: a version, a command, the payload's length and the
	// stream's id.
	MuxHeaderBytes = 8
	markVersion    = 0xff
)

// Bytes returns the mark as it is sent.
func (m Mark) Bytes() []byte { return []byte{markVersion, byte(m), 0, 0, 0, 0, 0, 0} }

// MarkIn returns the mark that a header holds, or zero.
func MarkIn(header []byte) Mark {
	if header[0] != markVersion {
		return 0
	}
	return Mark(header[1])
}
