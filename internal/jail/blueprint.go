//go:build linux && (amd64 || arm64)

package jail

import (
	"encoding/binary"
	"fmt"
	"reflect"

	"github.com/brig-sandbox/brig/internal/jail/script"
)

// A blueprint is the script of a parent's last copy. The next one with the same Spec differs only in its leased id.
type blueprint struct {
	layout
	spec Spec // without the Mounts, which are the parent's
	code []byte
}

// An idPlace is where a script has the sandbox's id on the host, as a word or in idWidth characters.
type idPlace struct {
	address uintptr
	isText  bool
}

const idWidth = 10

// withID notes that those arguments of a step are the sandbox's id.
func (l *launch) withID(step *script.Step, args ...uintptr) {
	for _, i := range args {
		l.ids = append(l.ids, idPlace{address: step.ArgAddress(i)})
	}
}

// linkCopy appends a copy's script to code.
func (l *launch) linkCopy(code []byte) (_ []byte, err error) {
	spec := *l.spec
	spec.Mounts = nil
	b := l.parent.blueprint.Load()
	if b == nil || tamper != nil || !reflect.DeepEqual(&b.spec, &spec) {
		b = &blueprint{spec: spec}
		if b.code, err = l.link(); err != nil {
			return nil, err
		}
		if b.layout = l.layout; tamper == nil {
			l.parent.blueprint.Store(b)
		}
	}
	l.layout, code = b.layout, append(code, b.code...)
	if !l.privileged { // the ids are the supervisor's, and stay
		return code, nil
	}
	for _, id := range l.ids {
		if at := code[id.address-script.Base:]; id.isText {
			copy(at, fmt.Sprintf("%*d", idWidth, l.uid))
		} else {
			binary.NativeEndian.PutUint64(at, uint64(l.uid))
		}
	}
	return code, nil
}
