package brig

import (
	"encoding/json"
	"unicode/utf8"
)

// maxLabelsBytes bounds a set of labels, as JSON.
const maxLabelsBytes = 192 << 10

// A PausePolicy says how a session pauses. Its zero value leaves a paused session its deadline.
type PausePolicy struct {
	// RetainMillis makes Pause end the session's lifetime, and keep it for so long, or as long as the operator
	// allows. The call that resumes it starts its lifetime again.
	RetainMillis int64 `json:"retain_ms,omitempty"`
	// AtDeadline pauses the session at its deadline, instead of ending it. It needs RetainMillis.
	AtDeadline bool `json:"at_deadline,omitempty"`
	// Kept, as KeptFiles, leaves the memory out of those two pauses. As KeptMemory it makes Pause fail where
	// less would be kept.
	Kept Kept `json:"kept,omitempty"`
}

// A SessionUpdate replaces those of its parts that are not nil.
type SessionUpdate struct {
	Labels map[string]string `json:"labels,omitzero"`
	Pauses *PausePolicy      `json:"pauses,omitempty"`
}

// Validate reports what makes the update malformed on any Runner. Session.Update calls it for you.
func (u SessionUpdate) Validate() error {
	switch p := u.Pauses; {
	case p == nil:
	case p.RetainMillis < 0 || p.AtDeadline && p.RetainMillis == 0:
		return invalid("pauses.retain_ms must say how long the paused session is kept")
	case p.Kept != "" && p.Kept != KeptFiles && p.Kept != KeptMemory:
		return invalid("pauses.kept is %.80q: use %q or %q", p.Kept, KeptFiles, KeptMemory)
	}
	return validateLabels(u.Labels)
}

func validateLabels(labels map[string]string) error {
	if len(labels) == 0 {
		return nil
	}
	for name, value := range labels {
		if !utf8.ValidString(name) || !utf8.ValidString(value) {
			return invalid("the label %.80q is not UTF-8", name)
		}
	}
	if data, _ := json.Marshal(labels); len(data) > maxLabelsBytes {
		return invalid("the labels take %d bytes as JSON, and may take %d", len(data), maxLabelsBytes)
	}
	return nil
}
