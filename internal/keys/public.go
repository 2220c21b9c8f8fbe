package keys

import (
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/brig-sandbox/brig/receipt"
)

// ReadPublic reads public keys from PEM text, or from the file that it names.
func ReadPublic(pemOrFile string) (*receipt.Keys, error) {
	if strings.Contains(pemOrFile, "-----BEGIN") {
		return receipt.ParseKeys([]byte(pemOrFile))
	}
	text, err := os.ReadFile(pemOrFile)
	if err == nil {
		text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	}
	if err != nil {
		return nil, err
	}
	return receipt.ParseKeys(text)
}
