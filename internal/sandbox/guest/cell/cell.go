// Package cell is the protocol between a session and a kept interpreter.
//
// The interpreter is a command with a channel on descriptor 3. Both directions carry one JSON object a
// line. The interpreter sends an [Event] with Ready once. Then, for each [Request], it sends any number of
// events with a Display and one with Done. It exits when the channel closes.
//
// What a cell prints goes to descriptors 1 and 2, flushed before the next event. The box delivers whatever
// was printed before an event ahead of that event.
//
// Signal 2 interrupts the running cell, which ends with an Error and keeps its variables. The signal may
// be repeated, and is ignored between cells. An interpreter that does not answer it is killed.
//
// Where a request's Env has BRIG_DISPLAY=bundles, which the cell does not see, the interpreter sends its value, and
// in Python each displayed object, as a Display of type application/vnd.brig.bundle+json. Its text is
// {"main": whether it is the value, "data": every form by MIME type}, and is never shortened. An Error that had to be
// shortened is preceded by one whose text is {"error": all of it}.
//
// A shell takes its requests in a form of its own, which package drivers writes, and ends a cell with an ExitCode.
//
// The code can write to the channel too, so an event is only ever the code's word about itself.
package cell

import "github.com/brig-sandbox/brig"

// MaxEventBytes bounds an event's line. A longer one counts as passing the output limit.
const MaxEventBytes = 32 << 20

// A Request runs one cell.
type Request struct {
	// ID counts this interpreter's cells from 1. Tracebacks call the cell "<cell ID>".
	ID   int    `json:"id"`
	Code string `json:"code"`
	// Language tells "typescript" from "javascript", which share an interpreter.
	Language string `json:"language"`
	// Dir, Args, Env and Stdin hold for this cell alone.
	Dir   string            `json:"dir,omitempty"`
	Args  []string          `json:"args,omitempty"`
	Env   map[string]string `json:"env,omitempty"`
	Stdin []byte            `json:"stdin,omitempty"`
	// Reseed, in place of a cell, makes an interpreter that was restored from a checkpoint draw other random
	// numbers than its copies do. It changes no variable, and is answered by Done. Its ID is only repeated.
	Reseed bool `json:"reseed,omitempty"`
}

// An Event has exactly one field set.
type Event struct {
	Ready   bool          `json:"ready,omitempty"`
	Display *brig.Display `json:"display,omitempty"`
	Done    *Done         `json:"done,omitempty"`
}

// Done ends a cell.
type Done struct {
	ID int `json:"id"`
	// Value is the last expression as the language's own prompt shows it; empty for None and undefined.
	Value string `json:"value,omitempty"`
	// Error is the exception that ended the cell, a syntax error included.
	Error *brig.Exception `json:"error,omitempty"`
	// ExitCode is that of a shell's script.
	ExitCode uint8 `json:"exit_code,omitempty"`
	// Limit is "memory" or "disk" where the Error came from meeting that limit.
	Limit brig.Limit `json:"limit,omitempty"`
}
