package builder_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/builder"
	"github.com/brig-sandbox/brig/internal/store/image"
	"github.com/brig-sandbox/brig/internal/store/layer"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// files takes "name=text" and "link->target".
func files(entries ...string) fstest.MapFS {
	all := fstest.MapFS{}
	for _, e := range entries {
		if name, target, isLink := strings.Cut(e, "->"); isLink {
			all[name] = &fstest.MapFile{Data: []byte(target), Mode: fs.ModeSymlink}
		} else {
			name, text, _ := strings.Cut(e, "=")
			all[name] = &fstest.MapFile{Data: []byte(text), Mode: 0o644}
		}
	}
	return all
}

func tarOf(t *testing.T, entries ...string) []byte {
	var b bytes.Buffer
	z := gzip.NewWriter(&b)
	w := tar.NewWriter(z)
	testenv.Check(t, errors.Join(w.AddFS(files(entries...)), w.Close(), z.Close()))
	return b.Bytes()
}

// A site is a store, and the last build's progress.
type site struct {
	*testing.T
	builder.Options
	runner builder.Runner
	said   string
}

func newSite(t *testing.T, context ...string) *site {
	return &site{T: t, Options: builder.Options{Home: home.Home(t.TempDir()), Name: "built", Context: files(context...)}}
}

func (s *site) try(dockerfile string) (*image.Image, error) {
	var said strings.Builder
	s.Dockerfile, s.Progress = []byte(dockerfile), &said
	img, err := builder.Build(s.T.Context(), s.runner, s.Options)
	s.said = said.String()
	return img, err
}

func (s *site) build(dockerfile string) *image.Image {
	s.Helper()
	img, err := s.try(dockerfile)
	if err != nil {
		s.Fatalf("%v\n%s", err, s.said)
	}
	return img
}

func (s *site) refuses(dockerfile, want string) {
	s.Helper()
	if _, err := s.try(dockerfile); err == nil || !strings.Contains(err.Error(), want) {
		s.Errorf("%q: got %v, want %q", dockerfile, err, want)
	}
}

// has compares the files and links beneath a directory, in the notation of files.
func (s *site) has(img *image.Image, dir string, want ...string) {
	s.Helper()
	var got []string
	root := os.DirFS(filepath.Join(img.Dir, dir))
	testenv.Check(s.T, fs.WalkDir(root, ".", func(name string, d fs.DirEntry, err error) error {
		if target, err := fs.ReadLink(root, name); err == nil {
			got = append(got, name+"->"+target)
		} else if text, err := fs.ReadFile(root, name); err == nil {
			got = append(got, name+"="+string(text))
		}
		return err
	}))
	if !slices.Equal(got, want) {
		s.Errorf("the image has %q\nwant %q", got, want)
	}
}

func (s *site) owns(img *image.Image, name, want string) {
	s.Helper()
	e, err := img.View().Lstat(path.Clean(name))
	if got := fmt.Sprintf("%d:%d %o", e.UID, e.GID, e.Mode.Perm()); err != nil || got != want {
		s.Errorf("%s is %s, %v; want %s", name, got, err, want)
	}
}

func TestCopy(t *testing.T) {
	s := newSite(t, "a.txt=a", "b.txt=b", "c d=c", "src/x=x", "src/sub/y=y", "src/up->../a.txt", "alias->src/x",
		"base/usr/bin/old=o", "base/bin->usr/bin", "more/bin/new=n")
	s.has(s.build(`FROM scratch
COPY base /
COPY more /
WORKDIR /app
WORKDIR in
COPY *.txt none* ./
COPY a.txt ../renamed
COPY b.txt /bin
COPY ["c d", "alias", "/two/"]
COPY src /tree
ARG WHO=you
COPY <<END <<'RAW' /docs/
"$WHO"
END
$WHO
RAW`), ".", "app/in/a.txt=a", "app/in/b.txt=b", "app/renamed=a", "bin->usr/bin", "docs/END=\"you\"\n", "docs/RAW=$WHO\n",
		"tree/sub/y=y", "tree/up->../a.txt", "tree/x=x", "two/alias=x", "two/c d=c", "usr/bin/b.txt=b", "usr/bin/new=n", "usr/bin/old=o")
	s.refuses("FROM scratch\nCOPY *.txt /file", "line 2: several sources need a directory")
	s.refuses("FROM scratch\nWORKDIR /x\nCOPY src /", "line 3: copying src/x: /x is a directory")
	s.refuses("FROM scratch\nCOPY alias src/up /\nCOPY src/ /\nCOPY src /x", "line 4: /x is not a directory")
	s.refuses("FROM scratch\nCOPY a.txt /dev", "/dev is a link or a file")
}

func TestOwnersAndModes(t *testing.T) {
	testenv.Root(t)
	s := newSite(t, "etc/passwd=app:x:33:44::/:/bin/sh\n", "etc/group=staff:x:50:\n", "f=1")
	img := s.build(`FROM scratch AS one
COPY etc /etc
COPY --chown=app --chmod=0750 f /new/a
COPY --chown=7:staff f /b
USER app
WORKDIR /home
FROM one
COPY --from=one /new/a /kept
COPY f /new/`)
	for name, want := range map[string]string{"new": "33:44 755", "new/a": "33:44 750", "b": "7:50 644", "home": "33:44 755", "kept": "33:44 750", "new/f": "0:0 644"} {
		s.owns(img, name, want)
	}
	s.refuses("FROM built\nCOPY --chown=nobody f /", `/etc/passwd has no "nobody"`)
}

func TestNothingComesFromOutsideTheContext(t *testing.T) {
	outer := t.TempDir()
	testenv.Check(t, os.CopyFS(outer, files("canary=secret", "context/inside=fine", "context/up->../canary", "context/abs->"+outer+"/canary", "context/dir->..", "context/near->/inside")))
	root, err := os.OpenRoot(outer + "/context")
	testenv.Check(t, err)
	defer root.Close()
	s := newSite(t)
	s.Context = root.FS()
	for _, source := range []string{"up", "abs", "dir/canary", "../canary", outer + "/canary"} {
		s.refuses("FROM scratch\nCOPY "+source+" /f", "the context has no")
	}
	s.has(s.build("FROM scratch\nCOPY near dir/can* u[x] /a/\nCOPY . /b"), ".",
		"a/near=fine", "b/abs->"+outer+"/canary", "b/dir->..", "b/inside=fine", "b/near->/inside", "b/up->../canary")
}

func TestDockerignore(t *testing.T) {
	s := newSite(t, ".dockerignore=\ufeff**/*.key\r\n# note\r\n/logs\r\ntmp\r\n!logs/deep/keep\r\n.*", "a=1", "sub/x.key=k", "logs/l=l", "logs/deep/keep=2", "tmp/t=t", "link->sub/x.key")
	img := s.build("FROM scratch\nCOPY . /all\nCOPY su*/* /all/")
	s.has(img, "all", "a=1", "link->sub/x.key", "logs/deep/keep=2")
	if _, err := os.Stat(img.Dir + "/all/tmp"); err == nil {
		t.Error("an ignored directory was made")
	}
	s.refuses("FROM scratch\nCOPY link /", ".dockerignore")
	s.Ignore = []byte{}
	s.has(s.build("FROM scratch\nCOPY link /"), ".", "link=k")
}

func TestAddUnpacksArchives(t *testing.T) {
	s := newSite(t, "plain.tar=text")
	s.Context.(fstest.MapFS)["a.tgz"] = &fstest.MapFile{Data: tarOf(t, "d/f=1", ".wh.x=2")}
	const dockerfile = "FROM scratch\nADD a.tgz plain.tar /out/\nCOPY a.tgz /whole/"
	img := s.build(dockerfile)
	s.has(img, "out", ".wh.x=2", "d/f=1", "plain.tar=text")
	if e, _ := img.View().Lstat("whole/a.tgz"); e.Type != layer.File {
		t.Error("COPY unpacked the archive")
	}
	if s.build(dockerfile); strings.Count(s.said, "cached") != 2 {
		t.Error(s.said)
	}
}

func TestStagesAndVariables(t *testing.T) {
	const dockerfile = `ARG BASE=scratch V=global HIDDEN=x
FROM --platform=$BUILDPLATFORM ${BASE} AS First
ARG V TARGETOS
ENV A="$V $HIDDEN" B=1
ENV B=2 C=$B PATH=/opt:$PATH
ENV OLD  two  words
ARG B=ignored
COPY f /$B-$TARGETOS
LABEL a=b
HEALTHCHECK --interval=5s CMD true
FROM scratch AS unused
COPY missing /
FROM first
COPY --from=0 /2-linux /$V
WORKDIR /w`
	s := newSite(t, "f=1")
	s.Args = map[string]string{"V": "given", "TYPO": ""}
	img := s.build(dockerfile)
	s.has(img, ".", "2-linux=1", "given=1")
	if !slices.Equal(img.Env[:3], []string{"A=given ", "B=2", "C=1"}) || img.Env[4] != "OLD=two  words" || img.Path[0] != "/opt" || len(img.Path) < 2 ||
		img.WorkDir != "/w" || !strings.Contains(s.said, `"TYPO"`) {
		t.Errorf("got %+v\n%s", *img, s.said)
	}
	s.Target = "FIRST"
	s.has(s.build(dockerfile), ".", "2-linux=1")
	s.Target = "other"
	s.refuses(dockerfile, `the names are ["First" "unused"]`)
}

func TestMistakesAreFoundBeforeAnythingRuns(t *testing.T) {
	s := newSite(t, "f=1")
	for line, want := range map[string]string{
		"ONBUILD RUN x": `brig has no instruction "ONBUILD"`, "RUN --mount=type=cache x": "brig's RUN has no --mount", "ENV --x a=b": "ENV takes no flags",
		"RUN --network=host x": "--network is", "ADD https://example.invalid/x /": "brig's ADD takes only local files", "COPY f": "write COPY SOURCE",
		"COPY --chmod=u+x f /": "--chmod=u+x is not an octal", "COPY --from f /": "--from needs a value", "ENV a=b c": `"c" is not NAME=VALUE`,
		`ENV a="b`: `a closing " is missing`, "SHELL sh -c": "write a JSON list", "RUN": "RUN has nothing after it", "RUN <<END": `no line "END"`,
		"FROM a b": "write FROM IMAGE", "FROM --platform=linux/s390x a": "this machine builds only for", "FROM $NONE": "$NONE is empty", "FROM b AS a": "an earlier stage",
	} {
		if s.refuses("FROM scratch AS a\nCOPY f /\n"+line, "Dockerfile: line 3: "+want); s.said != "" {
			t.Errorf("%s: it began: %s", line, s.said)
		}
	}
	s.refuses("COPY f /", "line 1: COPY needs a FROM")
	s.refuses("# nothing", "it has no FROM")
	s.refuses("FROM scratch AS a\nCOPY --from=a f /", "not an earlier stage")
	s.build("FROM scratch AS a\nCOPY f /")
}

func TestStepsAreCachedByContent(t *testing.T) {
	s := newSite(t, "a=1", "b=1")
	const dockerfile = "FROM scratch\nWORKDIR /w\nCOPY a .\nCOPY b ."
	cached := func(want int) string {
		t.Helper()
		img := s.build(dockerfile)
		if got := strings.Count(s.said, "cached"); got != want {
			t.Errorf("want %d cached steps:\n%s", want, s.said)
		}
		return img.Digest
	}
	first, b := cached(0), s.Context.(fstest.MapFS)["b"]
	if b.ModTime = time.Now(); cached(3) != first {
		t.Error("a file's time changed the image")
	}
	b.Mode = 0o755
	cached(2)
	b.Data = []byte("2")
	last := cached(2)

	s.refuses(dockerfile+"\nCOPY a /new\nCOPY missing /", "line 6")
	if img, err := image.Find(s.Home, "built"); err != nil || img.Digest != last {
		t.Errorf("after a failed build: %v, %v", img, err)
	}
	s.NoCache = true
	cached(0)
	_, err := image.Prune(s.Home)
	testenv.Check(t, err)
	s.NoCache = false
	cached(0)
}

func TestFromPullsOnce(t *testing.T) {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	ref := server.Listener.Addr().String() + "/base:1"
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, Config: v1.Config{Env: []string{"A=a"}, WorkingDir: "/w"}})
	testenv.Check(t, err)
	content, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(tarOf(t, "w/old=1"))), nil })
	testenv.Check(t, err)
	base, err = mutate.AppendLayers(base, content)
	testenv.Check(t, err)
	tag, _ := name.NewTag(ref)
	testenv.Check(t, remote.Write(tag, base))

	s := newSite(t, "f=2")
	s.has(s.build("FROM "+ref+"\nCOPY f $A"), "w", "a=2", "old=1")
	s.refuses("FROM "+ref+"0", "no stage or image here is named")
	server.Close()
	s.has(s.build("FROM scratch\nCOPY --from="+ref+" w /"), ".", "old=1")
}

func TestAVersion1ImageIsABase(t *testing.T) {
	s := newSite(t, "f=1")
	testenv.Check(t, os.CopyFS(string(s.Home), os.DirFS("../store/image/testdata/v1")))
	img := s.build("FROM tools:1\nCOPY f /")
	if s.has(img, ".", "f=1", "hello=hello\n"); !slices.Equal(img.Path, []string{"/opt/bin"}) {
		t.Errorf("PATH is %q", img.Path)
	}
}
