package layer

import (
	"errors"
	"net/url"
	"strings"
)

const (
	attrsRecord = "BRIG.attrs"
	// maxAttrBytes is what ext4 holds for a file beside overlayfs's own marks, where each attribute costs attrBytes more.
	maxAttrBytes, attrBytes = 3800, 20
)

// ErrAttrsTooLarge is in the error for a tree with a file whose extended attributes no layer can hold.
var ErrAttrsTooLarge = errors.New("a file's extended attributes take more than 3800 bytes")

// Attrs are extended attributes in the namespace user, written as a URL's query with the names in order.
type Attrs string

// isOwnAttr leaves out overlayfs's marks. From the code, one could redirect a directory of a later mount.
func isOwnAttr(name string) bool {
	own, ok := strings.CutPrefix(name, "user.")
	return ok && own != "" && len(name) <= maxName && !strings.HasPrefix(own, "overlay.") && !strings.Contains(own, "\x00")
}

func (a Attrs) values() url.Values {
	values, _ := url.ParseQuery(string(a)) // valid notices what this leaves out
	return values
}

func (a Attrs) valid() bool {
	values, size := a.values(), 0
	for name, value := range values {
		if size += attrBytes + len(name) + len(value[0]); !isOwnAttr(name) || len(value) != 1 {
			return false
		}
	}
	return size <= maxAttrBytes && values.Encode() == string(a)
}
