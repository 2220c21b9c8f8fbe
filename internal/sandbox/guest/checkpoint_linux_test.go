package guest

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

func TestAgentIsNotBlamedForALongSave(t *testing.T) {
	const patience = 2 * time.Second
	var l *local
	var doomed provider.Process
	asked := make(chan error, 1)
	l = startLocal(t, Options{Spec: provider.Spec{Kept: true}, Patience: patience, Save: func(ctx context.Context, _ string) (string, error) {
		doomed.Kill()
		go func() { asked <- l.WriteFile(ctx, "file", strings.NewReader("text"), 0o644) }()
		time.Sleep(patience * 5 / 4)
		if len(asked) > 0 {
			t.Error("the agent was heard from during the save")
		}
		return "saved", nil
	}}, nil)
	doomed, err := l.Start(t.Context(), shell("sleep 999"))
	must(t, err)
	if runtime, err := l.Checkpoint(t.Context(), "", nil); runtime != "saved" || err != nil {
		t.Errorf("got %q, %v", runtime, err)
	}
	must(t, <-asked)
	if exit, err := doomed.Wait(); exit.Signal != sigKill {
		t.Errorf("a command that was killed meanwhile gave %+v, %v", exit, err)
	}
}

func TestBoxThatCannotBeSavedSaysSo(t *testing.T) {
	if _, err := kept(t).Checkpoint(t.Context(), "", nil); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("got %v", err)
	}
}
