package e2bapi

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

const (
	// notesLabel is the label of a session or a snapshot that holds its notes.
	notesLabel = "e2b"
	// Version 1 had the variables as they are.
	notesVersion = 2
	// maxNotedCommands bounds what a sandbox's commands add to its labels.
	maxNotedCommands = 32
)

// notes are what E2B's API knows of a sandbox and its session does not.
type notes struct {
	Version int `json:"version"`
	// Asked and Place never change.
	Asked creation `json:"asked"`
	Place place    `json:"place"`
	// SealedEnv stands for Asked.EnvVars in a label, which is listed and stored.
	SealedEnv string `json:"sealed_env,omitempty"`
	// Retention is in seconds, and zero for as long as can be.
	Retention int64          `json:"retention,omitempty"`
	Contexts  []*codeContext `json:"contexts"`
	// Preset is set once the default contexts have the sandbox's variables.
	Preset   bool           `json:"preset,omitempty"`
	Commands []notedCommand `json:"commands,omitempty"`
	// Source, in a snapshot, is the sandbox that it was made of.
	Source string `json:"source,omitempty"`
}

type notedCommand struct {
	ID       int       `json:"id"`
	Tag      string    `json:"tag,omitempty"`
	Deadline time.Time `json:"deadline,omitzero"`
}

func readNotes(labels map[string]string) (n notes, ok bool) {
	ok = json.Unmarshal([]byte(labels[notesLabel]), &n) == nil && (n.Version == 1 || n.Version == notesVersion) && !slices.Contains(n.Contexts, nil)
	return n, ok
}

// variablesOf ties sealed variables to their caller, since anyone can put any label on a session of their own.
func variablesOf(who caller.Identity) string { return forVariables + " " + who.Name + " " + who.ID }

func (s *sealer) sealEnv(who caller.Identity, n *notes) {
	if n.SealedEnv = ""; len(n.Asked.EnvVars) > 0 {
		plain, _ := json.Marshal(n.Asked.EnvVars)
		n.SealedEnv = s.sealText(variablesOf(who), string(plain))
	}
}

// openEnv gives notes that were read their variables.
func (s *sealer) openEnv(who caller.Identity, n *notes) error {
	if n.SealedEnv == "" {
		s.sealEnv(who, n) // those of version 1
		return nil
	}
	if plain, ok := s.openText(variablesOf(who), n.SealedEnv); !ok || json.Unmarshal(plain, &n.Asked.EnvVars) != nil {
		return fault.Hint(fault.Refuse(brig.ErrForbidden, "the sandbox's variables were sealed with another secret, or for another caller"),
			`give every gateway the same e2b_api.secret_file, or end the sandbox with "brig kill"`)
	}
	return nil
}

// labels needs the variables to have been sealed.
func (n notes) labels() map[string]string {
	n.Version, n.Asked.EnvVars = notesVersion, nil
	data, _ := json.Marshal(n) // nothing in it can fail
	return map[string]string{notesLabel: string(data)}
}

// noted returns a copy of the notes as they are now.
func (s *sandbox) noted() notes {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := s.notes
	n.Contexts, n.Commands = nil, nil
	for _, c := range s.Contexts {
		n.Contexts = append(n.Contexts, new(*c))
	}
	for _, p := range s.processes {
		if (p.Tag != "" || !p.deadline.IsZero()) && len(n.Commands) < maxNotedCommands {
			n.Commands = append(n.Commands, notedCommand{p.id, p.Tag, p.deadline})
		}
	}
	return n
}

// save gives the session the notes, and a policy if there is one.
func (s *sandbox) save(ctx context.Context, pauses *brig.PausePolicy) error {
	s.saving.Lock()
	defer s.saving.Unlock()
	n := s.noted()
	s.mu.Lock()
	if !s.current { // the commands that it had are still to be taken over
		n.Commands = s.Commands
	}
	s.Commands = n.Commands
	s.mu.Unlock()
	return s.Update(ctx, brig.SessionUpdate{Labels: n.labels(), Pauses: pauses})
}
