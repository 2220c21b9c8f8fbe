package workspace_test

import (
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/workspace"
)

func Example() {
	dir, err := os.MkdirTemp("", "project")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	// A run or a session with a workspace returns such a list.
	changes := []brig.FileChange{
		{Kind: brig.Added, File: brig.File{Path: "notes.txt", Text: "hello\n"}},
		{Kind: brig.Added, File: brig.File{Path: ".git/hooks/pre-commit", Text: "echo surprise\n", Executable: true}},
	}
	fmt.Println(workspace.Patch(os.Stdout, dir, changes))
	fmt.Println(workspace.Apply(dir, changes))
	names, _ := filepath.Glob(filepath.Join(dir, "*"))
	fmt.Println(len(names), filepath.Base(names[0]))
	// Output:
	// diff --git a/notes.txt b/notes.txt
	// new file mode 100644
	// index 0000000000000000000000000000000000000000..ce013625030ba8dba906f756967f9e9ca394464a
	// --- /dev/null
	// +++ b/notes.txt
	// @@ -0,0 +1,1 @@
	// +hello
	// <nil>
	// <nil>
	// 1 notes.txt
}
