package engine

import (
	"encoding/json"
	"errors"
	"sync"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/dsse"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/version"
	"github.com/brig-sandbox/brig/internal/store/keys"
	"github.com/brig-sandbox/brig/internal/store/receiptlog"
	"github.com/brig-sandbox/brig/receipt"
)

// ReceiptConfig says how results are signed. Use NewReceipts; with the zero value, the key is one that
// lasts as long as the process.
type ReceiptConfig struct{ signer *signer }

// NewReceipts signs with the store's key, or without a store with a key of its own. If log is set, each
// receipt is appended to that file, and to its tree. Nothing is opened before it is needed.
func NewReceipts(store *keys.Store, log, tree string) ReceiptConfig {
	return ReceiptConfig{&signer{store: store, logName: log, treeName: tree}}
}

type signer struct {
	store             *keys.Store
	logName, treeName string

	mu  sync.Mutex
	key *keys.Key // once set, key and log do not change
	log *receiptlog.Log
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
	go rehearse()
	var key *keys.Key
	if s.store == nil {
		key = keys.Generate()
	} else if key, err = s.store.Load(); err != nil {
		return nil, err
	}
	if s.logName != "" {
		if s.log, err = receiptlog.Open(s.logName, s.treeName, key); err != nil {
			return nil, logTrouble(fault.Refuse(brig.ErrInternal, "opening the log of receipts: %w", err))
		}
	}
	s.key = key
	return s, nil
}

func logTrouble(e *brig.Error) error {
	if errors.Is(e, receiptlog.ErrAltered) {
		return fault.Hint(e, "restore the tree, or to begin a new log, move it and the log aside")
	}
	return fault.Hint(e, "check log and tree under [receipts] in the configuration, and the room on their disk")
}

// ReadyToSign loads the key. It comes before anything runs, so that no code runs without a receipt.
func (e *Engine) ReadyToSign() error {
	s, err := e.signer()
	if err != nil || s.log == nil {
		return err
	}
	if err := s.log.Ready(); err != nil {
		return logTrouble(fault.Refuse(brig.ErrInternal, "the log of receipts takes no more: %w", err))
	}
	return nil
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
		if err := s.log.Append(signed); err != nil {
			return nil, logTrouble(fault.New(brig.ErrInternal, "appending to the log of receipts: %w", err))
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

// checkpoints has the log's last, if there is one.
func (e *Engine) checkpoints() []string {
	if s, err := e.signer(); err == nil && s.log != nil {
		if signed := s.log.Checkpoint(); signed != "" {
			return []string{signed}
		}
	}
	return nil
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
