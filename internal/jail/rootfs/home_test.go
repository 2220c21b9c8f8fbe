package rootfs

import (
	"os"
	"slices"
	"testing"
)

func TestAToolchainInTheRealHomeIsNotTakenForTheLink(t *testing.T) {
	root, err := With(madeUp, []string{t.TempDir()})
	if err != nil || !slices.Contains(root, homeLink) {
		t.Fatalf("want the link kept beside another mount, got %v, %v", root, err)
	}
	if _, err := With(madeUp, []string{homeLink.Path + "/no-such-toolchain"}); !os.IsNotExist(err) {
		t.Errorf("want the host's own path looked for, got %v", err)
	}
}
