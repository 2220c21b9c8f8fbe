package engine_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/builder"
	"github.com/brig-sandbox/brig/internal/config"
	"github.com/brig-sandbox/brig/internal/setup"
	"github.com/brig-sandbox/brig/internal/store/image"
	"github.com/brig-sandbox/brig/internal/testing/conformance"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
	"github.com/brig-sandbox/brig/internal/testing/walltest"
	"github.com/brig-sandbox/brig/receipt"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestImagesOfRunsAndSessions(t *testing.T) {
	testenv.Root(t)
	walltest.UseAgent(t)
	t.Setenv("BRIG_HOME", t.TempDir())
	root := filepath.Join(t.TempDir(), "root")
	testenv.Check(t, walltest.Root(root))
	_, err := image.Import(t.Context(), "", root+".tar", image.Options{Name: "base"})
	testenv.Check(t, err)
	build := func(name, mark, more string) (*image.Image, error) {
		return builder.Build(t.Context(), nil, builder.Options{Name: name,
			Dockerfile: []byte("FROM base\nENV MARK=" + mark + "\nCOPY <<END /mark\n$MARK\nEND\n" + more)})
	}
	digests := map[string]string{}
	for name, mark := range map[string]string{"team/one": "1", "two": "2"} {
		img, err := build(name, mark, "")
		testenv.Check(t, err)
		digests[name] = img.Digest
	}
	file, err := config.Find(conformance.ConfigFile(t, "[images.\"team/*\"]\ncallers = [\"bot\"]"), "")
	testenv.Check(t, err)
	e, err := setup.Engine(setup.Settings{File: file, Providers: []string{"native"}, Daemon: true})
	testenv.Check(t, err)
	defer e.Close()
	look := func(name string) brig.Request {
		return brig.Request{Image: name, Language: "python", Code: `import os; print(os.environ["MARK"], os.getcwd(), open("/mark").read(), end="")`}
	}

	t.Run("TwoInTurn", func(t *testing.T) {
		info, err := e.Info(t.Context())
		testenv.Check(t, err)
		keys, err := receipt.ParseKeys([]byte(info.PublicKey))
		testenv.Check(t, err)
		warm := 0
		testenv.Eventually(t, "the pool has served both images several times", func() bool {
			for name, want := range map[string]string{"team/one": "1 /box 1\n", "two": "2 /box 2\n"} {
				res := walltest.Prints(t, e, look(name), want)
				record, err := keys.Open(res.Receipt)
				testenv.Check(t, err)
				if record.Sandbox.Image == nil || record.Sandbox.Image.Digest != digests[name] {
					t.Fatalf("the receipt for %s names %+v", name, record.Sandbox.Image)
				}
				if res.Warm {
					warm++
				}
			}
			return warm >= 8
		})
	})
	t.Run("TheRequestWins", func(t *testing.T) {
		req := look("two")
		req.Env, req.Cwd = map[string]string{"MARK": "own"}, "/usr"
		walltest.Prints(t, e, req, "own /usr 2\n")
	})
	t.Run("Callers", func(t *testing.T) {
		bot := caller.With(t.Context(), "bot")
		if res, err := e.Run(bot, look("team/one")); err != nil || res.Status != brig.OK {
			t.Errorf("an image that it may use: %v, %v", res, err)
		}
		for _, c := range []struct {
			ctx         context.Context
			image, want string
		}{{bot, "two", "are team/one"}, {bot, "absent", "are team/one"}, {t.Context(), "absent", "are base, team/one, two"}} {
			_, err := e.Run(c.ctx, look(c.image))
			if refusal, ok := errors.AsType[*brig.Error](err); !ok || !refusal.NothingRan || !strings.HasSuffix(refusal.Hint, c.want) {
				t.Errorf("%s: got %#v, want a hint with %q", c.image, err, c.want)
			}
		}
		if info, err := e.Info(bot); err != nil || len(info.Images) != 1 || info.Images[0].Digest != digests["team/one"] {
			t.Errorf("it is told of %+v, %v", info, err)
		}
	})
	t.Run("ReplacedUnderASession", func(t *testing.T) {
		session, err := e.OpenSession(t.Context(), brig.SessionRequest{Image: "two"})
		testenv.Check(t, err)
		defer session.Close(t.Context())
		_, err = build("two", "3", "WORKDIR /in-$MARK")
		testenv.Check(t, err)
		_, err = image.Prune("")
		testenv.Check(t, err)
		walltest.Prints(t, e, look("two"), "3 /in-3 3\n")
		if res, err := session.Run(t.Context(), look("")); err != nil || res.Stdout != "2 /box 2\n" {
			t.Errorf("the session: %v, %v", res, err)
		}
	})
	t.Run("KeptForASnapshot", func(t *testing.T) {
		session, err := e.OpenSession(t.Context(), brig.SessionRequest{Image: "team/one", Writable: true})
		testenv.Check(t, err)
		defer session.Close(t.Context())
		_, err = session.Snapshot(t.Context(), brig.SnapshotRequest{})
		testenv.Check(t, err)
		empty := t.TempDir()
		testenv.Check(t, os.WriteFile(empty+"/Dockerfile", []byte("FROM base"), 0o600))
		for _, args := range [][]string{{"remove"}, {"import", root + ".tar", "--replace", "--name"}, {"build", empty, "--name"}} {
			if out, err := walltest.Brig(t, "", append(append([]string{"image"}, args...), "team/one")...); err == nil || !strings.Contains(out, "--force") {
				t.Errorf("%s: %v: %s", args[0], err, out)
			}
		}
		for _, args := range [][]string{{"image", "remove", "two"}, {"image", "remove", "team/one", "--force"}} {
			if out, err := walltest.Brig(t, "", args...); err != nil {
				t.Errorf("%q: %v: %s", args, err, out)
			}
		}
	})
	t.Run("Version1IsWritable", func(t *testing.T) {
		testenv.Check(t, os.CopyFS(os.Getenv("BRIG_HOME"), os.DirFS("../store/image/testdata/v1")))
		old, err := image.Find("", "tools:1")
		testenv.Check(t, err)
		for _, name := range []string{"bin", "etc", "lib", "lib64", "usr"} {
			testenv.Check(t, os.Rename(filepath.Join(root, name), filepath.Join(old.Dir, name)))
		}
		req := conformance.Bash("echo more >>/hello && touch /usr/new /tmp/new /box/new && cat /hello")
		req.Image, req.Writable, req.User = "tools:1", true, "root"
		walltest.Prints(t, e, req, "hello\nmore\n")
		if text, _ := os.ReadFile(old.Dir + "/hello"); string(text) != "hello\n" {
			t.Errorf("the image's file became %q", text)
		}
	})
}
