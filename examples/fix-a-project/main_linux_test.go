package main

import (
	"bytes"
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/brig-sandbox/brig/internal/store/image"
	"github.com/brig-sandbox/brig/internal/testing/indextest"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
	"github.com/brig-sandbox/brig/internal/testing/walltest"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func prepared(t *testing.T, variable, standard string) string {
	path := cmp.Or(os.Getenv(variable), standard)
	if _, err := os.Stat(path); err != nil {
		testenv.Missing(t, "%s is missing: .ci/setup/images.sh makes it", path)
	}
	return path
}

func TestAProjectIsFixedOnABuiltImage(t *testing.T) {
	testenv.Root(t)
	walltest.UseAgent(t)
	testenv.Tool(t, "runsc", "apt install runsc")
	git := testenv.Tool(t, "git", "apt install git")
	original := prepared(t, "BRIG_TEST_PROJECT", "/var/cache/brig-test/project")
	indexes, err := indextest.Launch("apt", "pypi")
	if err != nil {
		testenv.Missing(t, "%v", err)
	}
	defer indexes.Close()
	brig := func(t *testing.T, args ...string) string {
		t.Helper()
		out, err := walltest.Brig(t, indexes.Config(), args...)
		if err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		return out
	}

	// The base is pointed at the test's repository, which has a suite and a key of its own.
	brig(t, "image", "import", "--name", "debootstrap", prepared(t, "BRIG_TEST_DEBIAN", "/var/cache/brig-test/debian.tar"))
	dockerfile := filepath.Join(t.TempDir(), "Dockerfile")
	testenv.Check(t, os.WriteFile(dockerfile, []byte(`FROM debootstrap
COPY key.gpg /etc/apt/trusted.gpg.d/
COPY <<END /etc/apt/sources.list
deb http://mirror.invalid/debian test main
END`), 0o600))
	brig(t, "image", "build", filepath.Dir(indextest.AptKey), "--name", "debian", "--file", dockerfile)

	for _, provider := range []string{"native", "gvisor"} {
		t.Run(provider, func(t *testing.T) {
			said := brig(t, "image", "build", ".", "--name", "fix-a-project", "--network", "packages", "--provider", provider, "--no-cache")
			if !strings.Contains(said, "Setting up python3-pytest") || !strings.Contains(said, "Successfully installed six") {
				t.Errorf("the build said: %s", said)
			}
			img, err := image.Find("", "fix-a-project")
			testenv.Check(t, err)
			if left, err := os.ReadDir(img.Dir + "/tmp"); len(left) > 0 || err != nil {
				t.Errorf("the mirror's settings are in the image: %v, %v", left, err)
			}
			project := t.TempDir()
			testenv.Check(t, os.CopyFS(project, os.DirFS(original)))
			var patch, progress bytes.Buffer
			testenv.Check(t, fix(t.Context(), walltest.Runner(t, `providers = ["`+provider+`"]`), project, &patch, &progress))
			if readme, err := os.ReadFile("README.md"); err != nil || !bytes.Contains(readme, []byte("```\n"+progress.String()+"```")) {
				t.Errorf("the README shows another output than this:\n%s", &progress)
			}

			fixed := func() bool {
				source, err := os.ReadFile(filepath.Join(project, "dateutil/parser.py"))
				testenv.Check(t, err)
				return bytes.Contains(source, []byte("collections.abc.Callable"))
			}
			if fixed() {
				t.Error("the session changed the project itself")
			}
			apply := exec.Command(git, "apply")
			apply.Dir, apply.Stdin = project, &patch
			if out, err := apply.CombinedOutput(); err != nil || !fixed() {
				t.Errorf("the patch did not apply: %v: %s", err, out)
			}
		})
	}
}
