package snapshot

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

// A session's pointer holds the id of its pause, and writing it is what supersedes the one before. A key's
// pointer holds the name of a session's pointer.
func sessionPointer(id string) string     { return "session-" + hashOf(id) }
func keyPointer(owner, key string) string { return "key-" + hashOf(owner, key) }

// isSuperseded reports whether a pause's pointer names another pause that is there. One whose pointer was
// lost or damaged is kept, and Sweep mends the pointer.
func isSuperseded(r *Record, values map[string][]byte) bool {
	id := string(values[sessionPointer(r.Session)])
	return id != r.ID && isID(id) && values[id] != nil
}

// point makes a pause the one that its session and its key lead to.
func (s *Store) point(ctx context.Context, sh *shelf, r *Record) error {
	if r.SessionKey != "" {
		if err := s.setPointer(ctx, sh, keyPointer(r.Owner, r.SessionKey), sessionPointer(r.Session)); err != nil {
			return err
		}
	}
	return s.setPointer(ctx, sh, sessionPointer(r.Session), r.ID)
}

func (s *Store) setPointer(ctx context.Context, sh *shelf, name, value string) error {
	if sh.pointers[name] == value {
		return nil
	}
	sh.pointers[name] = value
	return s.index.Put(ctx, sh.who, name, []byte(value))
}

// mendPointers makes the pointers lead to the pauses in force, and deletes the rest.
func (s *Store) mendPointers(ctx context.Context, sh *shelf) (err error) {
	wanted := map[string]string{}
	for name, value := range sh.pointers { // an unreadable pause is refused by name, and not forgotten
		if sh.unread[value] != nil || sh.unread[sh.pointers[value]] != nil {
			wanted[name] = value
		}
	}
	want := func(name, value string) {
		if wanted[name] == "" || sh.pointers[name] == value {
			wanted[name] = value
		}
	}
	for _, r := range sh.records {
		if r.Session != "" {
			if want(sessionPointer(r.Session), r.ID); r.SessionKey != "" {
				want(keyPointer(r.Owner, r.SessionKey), sessionPointer(r.Session))
			}
		}
	}
	for name, value := range wanted {
		err = errors.Join(err, s.setPointer(ctx, sh, name, value))
	}
	for name := range sh.pointers {
		if wanted[name] == "" {
			delete(sh.pointers, name)
			err = errors.Join(err, s.index.Delete(ctx, sh.who, name))
		}
	}
	return err
}

func notPaused() error { return fault.Refuse(brig.ErrNotFound, "there is no such paused session") }

// FindPaused returns the pause of a caller's session, or not_found. Check its Owner.
func (s *Store) FindPaused(ctx context.Context, who caller.Identity, session string) (*Record, error) {
	return s.follow(ctx, keyOf(who), sessionPointer(session))
}

// FindPausedByKey returns the pause of the session with a key, or not_found, which costs one look-up.
func (s *Store) FindPausedByKey(ctx context.Context, who caller.Identity, owner, key string) (*Record, error) {
	pointer, err := s.pointer(ctx, keyOf(who), keyPointer(owner, key))
	if err != nil {
		return nil, err
	}
	r, err := s.follow(ctx, keyOf(who), pointer)
	if err == nil && (r.Owner != owner || r.SessionKey != key) {
		return nil, notPaused()
	}
	return r, err
}

func (s *Store) pointer(ctx context.Context, who, name string) (string, error) {
	value, err := s.index.Get(ctx, who, name)
	if errors.Is(err, fs.ErrNotExist) {
		return "", notPaused()
	} else if err == nil && !isPlainName(string(value)) {
		return "", damaged("of a paused session", name, "cannot be read")
	}
	return string(value), err
}

func (s *Store) follow(ctx context.Context, who, pointer string) (*Record, error) {
	for missing := ""; ; {
		id, err := s.pointer(ctx, who, pointer)
		if err != nil {
			return nil, err
		}
		r, err := s.get(ctx, who, id)
		switch gone := errors.Is(err, brig.ErrNotFound); {
		case gone && id != missing: // a newer pause may just have superseded it
			missing = id
		case gone || err == nil && (r.expired() || sessionPointer(r.Session) != pointer):
			return nil, notPaused()
		default:
			return r, err
		}
	}
}

// Claim gives one holder at a time the right to resume a session, among all that share the store. It is
// freed by release, or when its holder dies. While another has it the error is at_capacity, with ErrBusy.
// If r is no longer the session's pause the error is not_found: find it again.
//
// Claim, Open, restore, Remove, and only then serve the session and release: a kill before Remove loses
// nothing. If Remove fails, give up the restored sandbox. That also covers a worker that was cut off from
// its fleet for so long that its claim lapsed.
func (s *Store) Claim(ctx context.Context, r *Record) (release func(), err error) {
	release, err = s.index.TryLock(ctx, "claim-"+hashOf(keyOf(r.Caller), r.Session))
	if errors.Is(err, ErrBusy) {
		busy := fault.Refuse(brig.ErrAtCapacity, "the paused session is %w: try again", err)
		busy.RetryAfter = 200 * time.Millisecond
		return nil, busy
	} else if err != nil {
		return nil, explain(err)
	}
	now, err := s.FindPaused(ctx, r.Caller, r.Session)
	if err == nil && now.ID != r.ID {
		err = notPaused()
	}
	if err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// Paused returns a caller's paused sessions, of every owner.
func (s *Store) Paused(ctx context.Context, who caller.Identity) ([]*Record, error) {
	sh, err := s.shelf(ctx, keyOf(who))
	return slices.DeleteFunc(sh.records, func(r *Record) bool { return r.Session == "" }), err
}
