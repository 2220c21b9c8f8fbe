package keys

import (
	"os"
	"strings"

	"github.com/brig-sandbox/brig/internal/base/bom"
	"github.com/brig-sandbox/brig/receipt"
)

// ReadPublic reads public keys from PEM text, or from the file that it names.
func ReadPublic(pemOrFile string) (*receipt.Keys, error) {
	if strings.Contains(pemOrFile, "-----BEGIN") {
		return receipt.ParseKeys([]byte(pemOrFile))
	}
	text, err := os.ReadFile(pemOrFile)
	if err == nil {
		text, err = bom.Decode(text)
	}
	if err != nil {
		return nil, err
	}
	return receipt.ParseKeys(text)
}
