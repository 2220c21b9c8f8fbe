package engine

import (
	"encoding/json"
	"errors"
	"os"
	"sync"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/dsse"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/version"
	"github.com/brig-sandbox/brig/internal/store/keys"
	"github.com/brig-sandbox/brig/receipt"
)

// ReceiptConfig says how results are signed. Use NewReceipts; with the zero value, the key is one that
// lasts as long as the process.
type ReceiptConfig struct{ signer *signer }

// NewReceipts signs with the store's key, or without a store with a key of its own. If log is set, each
// receipt is appended to that file. Neither is opened before it is needed.
func NewReceipts(store *keys.Store, log string) ReceiptConfig {
	return ReceiptConfig{&signer{store: store, logName: log}}
}

type signer struct {
	store   *keys.Store
	logName string

	mu  sync.Mutex
	key *keys.Key // once set, key and log do not change
	log *os.File
}

var (
	processSigner signer
	signedVersion = sync.OnceValue(version.String)
)

// signer returns the engine's signer, ready. A failure is not remembered, so a repair needs no restart.
func (e *Engine) signer() (_ *signer, err error) {
	s := e.config.Receipts.signer
	if s == nil {
		s = &processSigner
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.key != nil {
		return s, nil
	}
	if s.logName != "" && s.log == nil {
		if s.log, err = openLog(s.logName); err != nil {
			return nil, fault.Hint(fault.Refuse(brig.ErrInternal, "opening the log of receipts: %w", err),
				"check log under [receipts] in the configuration")
		}
	}
	if s.store == nil {
		s.key = keys.Generate()
	} else if s.key, err = s.store.Load(); err != nil {
		return nil, err
	}
	return s, nil
}

// ReadyToSign loads the key. It comes before anything runs, so that no code runs without a receipt.
func (e *Engine) ReadyToSign() error {
	_, err := e.signer()
	return err
}

// openLog ends a line that a crash cut short, so that it does not spoil the next.
func openLog(name string) (*os.File, error) {
	f, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	last := []byte{'\n'}
	if stat, err := f.Stat(); err == nil && stat.Size() > 0 {
		_, _ = f.ReadAt(last, stat.Size()-1)
	}
	if last[0] != '\n' {
		if _, err := f.WriteString("\n"); err != nil {
			return nil, errors.Join(err, f.Close())
		}
	}
	return f, nil
}

// sign returns no receipt that the log lacks.
func (e *Engine) sign(record *receipt.Record, about []dsse.Subject) (*brig.Receipt, error) {
	s, err := e.signer()
	if err != nil {
		return nil, fault.After(err)
	}
	record.Time, record.Version = record.Time.UTC(), signedVersion()
	payload, err := json.Marshal(dsse.Statement[*receipt.Record]{
		Type: dsse.StatementType, Subject: about, PredicateType: dsse.PredicateType, Predicate: record,
	})
	if err != nil {
		return nil, fault.New(brig.ErrInternal, "writing a receipt: %w", err)
	}
	signed := s.key.Sign(payload)
	if s.log != nil {
		// One write for each line, so that processes can share the file.
		if err := json.NewEncoder(s.log).Encode(signed); err != nil {
			return nil, fault.New(brig.ErrInternal, "appending to the log of receipts: %w", err)
		}
	}
	return signed, nil
}

// publicKey is empty where the key cannot be loaded; a run then says why.
func (e *Engine) publicKey() string {
	s, err := e.signer()
	if err != nil {
		return ""
	}
	if s.store != nil {
		if all, err := s.store.PublicPEM(s.key); err == nil {
			return all
		}
	}
	return s.key.PublicPEM()
}

func (e *Engine) closeReceipts() error {
	s := e.config.Receipts.signer
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.log == nil {
		return nil
	}
	return s.log.Close()
}

// PublicKey returns, as PEM, the keys that verify this engine's receipts. It probes nothing.
func (e *Engine) PublicKey() string { return e.publicKey() }
