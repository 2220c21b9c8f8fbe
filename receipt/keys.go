package receipt

import (
	"bytes"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/dsse"
	"github.com/brig-sandbox/brig/internal/base/strictjson"
)

// ErrInvalid is in every error that says that a receipt does not hold.
var ErrInvalid = errors.New("verification failed")

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}

// Keys are the public keys that you trust. The zero Keys verifies nothing.
type Keys struct{ byID map[string]ed25519.PublicKey }

// ParseKeys reads one or more Ed25519 public keys in PEM, as "brig key" prints them.
func ParseKeys(text []byte) (*Keys, error) {
	k := &Keys{map[string]ed25519.PublicKey{}}
	text = bytes.ReplaceAll(text, []byte("\uFEFF"), nil)
	begun, read := bytes.Count(text, []byte("-----BEGIN")), 0
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		parsed, _ := x509.ParsePKIXPublicKey(block.Bytes)
		key, ok := parsed.(ed25519.PublicKey)
		if !ok {
			return nil, fmt.Errorf(`the PEM block %.40q is not an Ed25519 public key: use what "brig key" prints`, block.Type)
		}
		k.byID[dsse.KeyID(key)] = key
		read++
	}
	if read == 0 || read != begun {
		return nil, errors.New(`a public key is missing or is damaged PEM: use what "brig key" prints`)
	}
	return k, nil
}

// Open checks a receipt's signature, and returns what it says.
func (k *Keys) Open(r *brig.Receipt) (*Record, error) {
	switch {
	case r == nil:
		return nil, invalid("there is no receipt")
	case r.PayloadType != dsse.PayloadType:
		return nil, invalid("the payload's type is %.80q, not %q", r.PayloadType, dsse.PayloadType)
	}
	if err := k.checkSignature(r); err != nil {
		return nil, err
	}
	var s dsse.Statement[Record]
	err := strictjson.UnmarshalOpen(r.Payload, &s)
	switch {
	case err != nil:
		return nil, invalid("the payload is not a record that this release reads: %v", err)
	case s.Type != dsse.StatementType || s.PredicateType != dsse.PredicateType:
		return nil, invalid("the format is %.80q and this release reads %q", s.PredicateType, dsse.PredicateType)
	}
	return &s.Predicate, nil
}

func (k *Keys) checkSignature(r *brig.Receipt) error {
	if len(r.Signatures) == 0 {
		return invalid("the receipt is not signed")
	}
	i := slices.IndexFunc(r.Signatures, func(s brig.Signature) bool { return k.byID[s.KeyID] != nil })
	if i < 0 {
		return invalid("the receipt is signed by key %.64q, which is not among the trusted keys", r.Signatures[0].KeyID)
	}
	if s := r.Signatures[i]; !ed25519.Verify(k.byID[s.KeyID], dsse.Message(r.Payload), s.Sig) {
		return invalid("the signature does not match the payload")
	}
	return nil
}

// Digest returns the digest of a receipt's payload: a result's RecordSHA256, and the next Link's Previous.
func Digest(r *brig.Receipt) string { return dsse.Sum(r.Payload) }
