// Package examining is the seam between package exam and a Runner whose sandboxes are elsewhere.
package examining

import (
	"context"
	"encoding/json"
)

// A Forwarder is a Runner that hands a whole exam to another machine, so that the ticks do not cross the
// network one by one. exam.Run uses it where it finds it.
type Forwarder interface {
	// ForwardExam returns the JSON of an exam.Result. The far side calls exam.Run.
	ForwardExam(ctx context.Context, s Sitting) (json.RawMessage, error)
}

// A Sitting is the work to hand over.
type Sitting struct {
	Name string `json:"name"`
	// Simulator is the module to give exam.New. Without one, the exam is exam.Named(Name).
	Simulator []byte `json:"simulator,omitempty"`
	// Submission is the JSON of an exam.Submission.
	Submission json.RawMessage `json:"submission"`
}
