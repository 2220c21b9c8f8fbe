// Package keys stores the key that signs receipts.
package keys

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"slices"
	"sync"

	"golang.org/x/mod/sumdb/note"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/dsse"
)

// RFC 8410 gives an Ed25519 key's DER these fixed beginnings. crypto/x509 would derive the public key
// while parsing, which costs a new process a millisecond that New moves off the run's path.
const (
	privatePrefix = "\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20"
	publicPrefix  = "\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00"
)

// A Key signs receipts.
type Key struct {
	seed   []byte
	derive func() (private ed25519.PrivateKey, id string)
}

// New returns the key that has this 32-byte seed.
func New(seed []byte) *Key {
	k := &Key{seed, sync.OnceValues(func() (ed25519.PrivateKey, string) {
		private := ed25519.NewKeyFromSeed(seed)
		return private, dsse.KeyID(private.Public().(ed25519.PublicKey))
	})}
	go k.derive()
	return k
}

// Generate returns a key that is stored nowhere.
func Generate() *Key {
	seed := make([]byte, ed25519.SeedSize)
	rand.Read(seed)
	return New(seed)
}

func parse(text []byte) (*Key, error) {
	block, _ := pem.Decode(bytes.TrimPrefix(text, []byte("\uFEFF")))
	if block != nil {
		if seed, ok := bytes.CutPrefix(block.Bytes, []byte(privatePrefix)); ok && len(seed) == ed25519.SeedSize {
			return New(seed), nil
		}
	}
	return nil, errors.New("it is not an unencrypted Ed25519 private key in PKCS #8 PEM")
}

func (k *Key) privatePEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: slices.Concat([]byte(privatePrefix), k.seed)})
}

// PublicPEM returns the key that verifies this one's signatures.
func (k *Key) PublicPEM() string {
	private, _ := k.derive()
	der := slices.Concat([]byte(publicPrefix), private.Public().(ed25519.PublicKey))
	return string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}))
}

// ID is the key's name in a signature.
func (k *Key) ID() string {
	_, id := k.derive()
	return id
}

// Sign puts a Statement in an envelope.
func (k *Key) Sign(payload []byte) *brig.Receipt {
	private, id := k.derive()
	return &brig.Receipt{
		PayloadType: dsse.PayloadType, Payload: payload,
		Signatures: []brig.Signature{{KeyID: id, Sig: ed25519.Sign(private, dsse.Message(payload))}},
	}
}

// SignNote signs text as a note, in a name. A note begins with that name and a DSSE message with "DSSEv1 ", which
// no name can, so neither signature passes for the other.
func (k *Key) SignNote(name, text string) ([]byte, error) {
	private, _ := k.derive()
	encoded, _ := note.NewEd25519VerifierKey(name, private.Public().(ed25519.PublicKey))
	verifier, err := note.NewVerifier(encoded)
	if err != nil {
		return nil, err
	}
	return note.Sign(&note.Note{Text: text}, noteSigner{verifier, private})
}

type noteSigner struct {
	note.Verifier
	private ed25519.PrivateKey
}

func (s noteSigner) Sign(text []byte) ([]byte, error) { return ed25519.Sign(s.private, text), nil }
