package wire

import (
	"time"

	"github.com/brig-sandbox/brig"
)

// An Op is what the host asks for.
type Op string

// The operations. Each is answered by one [Reply], unless more is said.
const (
	Hello   Op = "hello"   // first, and once: Setup
	Write   Op = "write"   // Path, Mode; then Data and End
	Read    Op = "read"    // Path; Data and End follow the reply
	List    Op = "list"    // Path; replies hold Entries until one lacks More
	Stat    Op = "stat"    // Path; the reply holds one entry
	Resolve Op = "resolve" // Path; the reply holds Path
	MakeDir Op = "mkdir"   // Path
	Move    Op = "move"    // Path, To
	Remove  Op = "remove"  // Path
	Watch   Op = "watch"   // Path, Recursive; after the first reply, others hold Events until one has an Error
	Connect Op = "connect" // Port; after the reply the stream holds the frames of package tunnel
	Drop    Op = "drop"    // ID, that of a Connect's stream which has been closed
	Start   Op = "start"   // ID, Command; after the reply Data flows both ways, with Stdout, Stderr and a last reply
	Stdin   Op = "stdin"   // ID; then Data and End; an empty Data answers each Piece that has been passed on
	Signal  Op = "signal"  // ID, Signal
	Resize  Op = "resize"  // ID, Terminal
	Spread  Op = "spread"  // Signal, for every process of the code
	Kill    Op = "kill"    // ID
	Measure Op = "measure" // the reply holds Usage
	Inspect Op = "inspect" // samples the limits held inside; the reply holds the counts of Usage
	Shed    Op = "shed"    // kills the process that holds the most memory
	Freeze  Op = "freeze"  // stops every process of the code
	Thaw    Op = "thaw"    // Machine; undoes Freeze, and lets go of the commands that nobody has adopted
	Adopt   Op = "adopt"   // ID; goes on as Start does after its request
	Export  Op = "export"  // Path, a directory just under the root; a layer comes first, as Data and End
	Import  Op = "import"  // then a layer as Data and End
)

// A Request opens a stream from the host.
type Request struct {
	Op       Op             `json:"op"`
	Path     string         `json:"path,omitempty"`
	To       string         `json:"to,omitempty"`
	Mode     uint32         `json:"mode,omitempty"`
	ID       uint32         `json:"id,omitempty"`
	Signal   int            `json:"signal,omitempty"`
	Setup    *Setup         `json:"setup,omitempty"`
	Command  *Command       `json:"command,omitempty"`
	Terminal *brig.Terminal `json:"terminal,omitempty"`

	Port      int  `json:"port,omitempty"`
	Recursive bool `json:"recursive,omitempty"`
	// Machine comes with a Thaw, and with the Hello after a Restart.
	Machine *Machine `json:"machine,omitempty"`
}

// Machine is what a kernel that has been saved cannot know by itself.
type Machine struct {
	Entropy  []byte `json:"entropy"`
	UnixNano int64  `json:"unix_nano"`
}

// Setup is what holds for all of a box's commands. A zero limit is left as the agent found it.
type Setup struct {
	Version int    `json:"version"`
	WorkDir string `json:"work_dir"`
	// Kept lets a command's descendants outlive it.
	Kept bool `json:"kept"`
	// Listen holds the addresses of the grants.
	Listen []string `json:"listen"`
	// Doors, if there is a network, maps addresses to their names, and asks for a resolver.
	Doors map[string]string `json:"doors,omitempty"`
	// UID, unless zero, is the user and group that commands run as and that files belong to.
	UID int `json:"uid"`
	// Writable lets a command name its user, and lets the calls on files past the files' modes. Without UID there
	// is only root.
	Writable bool `json:"writable,omitempty"`
	// SharesTasks says that one limit covers the agent's threads and the code's, although there is a UID.
	SharesTasks bool `json:"shares_tasks,omitempty"`
	// Cgroup is a directory that commands join.
	Cgroup string `json:"cgroup,omitempty"`
	// Container says that the agent is process 1 of a container, whose counters it can read.
	Container bool `json:"container,omitempty"`
	// DiskBytes bounds the sum of the writable file systems, when inspected.
	DiskBytes int64 `json:"disk_bytes,omitempty"`

	StackBytes int64 `json:"stack_bytes"`
	OpenFiles  int64 `json:"open_files"`
	FileBytes  int64 `json:"file_bytes"`
	Processes  int64 `json:"processes"`
	// PassOn are descriptors that the agent was started with, and that its commands keep.
	PassOn []int `json:"pass_on,omitempty"`
	// ForksCountOnly takes the command itself off its RLIMIT_NPROC.
	ForksCountOnly bool `json:"forks_count_only,omitempty"`
}

// A Command is a program to start.
type Command struct {
	Argv    []string `json:"argv"`
	Env     []string `json:"env"`
	Dir     string   `json:"dir,omitempty"`
	User    string   `json:"user,omitempty"`
	Builtin bool     `json:"builtin,omitempty"`
	Stdin   bool     `json:"stdin,omitempty"`
	Channel bool     `json:"channel,omitempty"`

	UntilOutputEnds bool `json:"until_output_ends,omitempty"`
	// StdinFile says that Data and End follow the request, and are to be a regular file on descriptor 0.
	StdinFile bool `json:"stdin_file,omitempty"`
	// Terminal takes the place of the three pipes.
	Terminal *brig.Terminal `json:"terminal,omitempty"`
	// HangUp asks for an empty Stdout frame when the last writer closes stdout.
	HangUp bool `json:"hang_up,omitempty"`
}

// A Reply is the agent's word.
type Reply struct {
	Error string `json:"error,omitempty"`
	// Errno is Linux's number for the Error, if it has one.
	Errno int `json:"errno,omitempty"`

	Entries []brig.FileInfo `json:"entries,omitempty"`
	More    bool            `json:"more,omitempty"`
	Exit    *Exit           `json:"exit,omitempty"`
	Usage   *Usage          `json:"usage,omitempty"`
	Path    string          `json:"path,omitempty"`

	Events []brig.FileEvent `json:"events,omitempty"`
	// LastID, after a Restart, is the highest ID that a command has had.
	LastID uint32 `json:"last_id,omitempty"`
}

// An Exit is how a command ended.
type Exit struct {
	Code      int   `json:"code"`
	Signal    int   `json:"signal"`
	PeakBytes int64 `json:"peak_bytes"`
	DiskFull  bool  `json:"disk_full"`
}

// Usage covers everything that the agent has started.
type Usage struct {
	CPU            time.Duration `json:"cpu_ns"`
	MemoryBytes    int64         `json:"memory_bytes"`
	OutOfMemory    int64         `json:"out_of_memory"`
	OutOfProcesses int64         `json:"out_of_processes"`
}

// A Dial opens a stream from the agent, for a grant unless it has a Door or a Query. A connection's own bytes
// follow it, unframed. A Query gets an Answer.
type Dial struct {
	Grant int    `json:"grant"`
	Door  string `json:"door,omitempty"`
	Query []byte `json:"query,omitempty"`
}

// An Answer is a DNS message, with the doors to open first.
type Answer struct {
	Message []byte            `json:"message"`
	Doors   map[string]string `json:"doors,omitempty"`
}

// MaxCarried is how many connections through doors the agent carries at once, and MaxQueries how many queries.
const MaxCarried, MaxQueries = 128, 8

// MaxConnections is how many connections to each grant the agent carries at once.
const MaxConnections = 32

// MaxDialed is how many connections to the code's ports the agent has at once, and MaxWatches how many watches.
const MaxDialed, MaxWatches = 128, 16
