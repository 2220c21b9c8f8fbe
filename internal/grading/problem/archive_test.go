package problem

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/grading/compare"
)

// A member is a file of an archive, or with link set a symbolic link.
type member struct {
	name, content string
	link          bool
}

func zipOf(t testing.TB, members ...member) []byte {
	var b bytes.Buffer
	z := zip.NewWriter(&b)
	for _, m := range members {
		h := &zip.FileHeader{Name: m.name}
		if m.link {
			h.SetMode(fs.ModeSymlink)
		}
		w, err := z.CreateHeader(h)
		must(t, err)
		fmt.Fprint(w, m.content)
	}
	must(t, z.Close())
	return b.Bytes()
}

func tarOf(t testing.TB, members ...member) []byte {
	var b bytes.Buffer
	w := tar.NewWriter(&b)
	for _, m := range members {
		if m.link {
			must(t, w.WriteHeader(&tar.Header{Name: m.name, Typeflag: tar.TypeSymlink, Linkname: m.content}))
			continue
		}
		must(t, w.WriteHeader(&tar.Header{Name: m.name, Size: int64(len(m.content))}))
		fmt.Fprint(w, m.content)
	}
	must(t, w.Close())
	return b.Bytes()
}

func tarGzOf(t testing.TB, members ...member) []byte {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, err := w.Write(tarOf(t, members...))
	must(t, errors.Join(err, w.Close()))
	return b.Bytes()
}

func saved(t testing.TB, archive []byte) string {
	return filepath.Join(write(t, files{"archive": string(archive)}), "archive")
}

func TestArchives(t *testing.T) {
	want := open(t, write(t, files{"1.in": "a", "1.out": "b", "g/2.in": "a", "g/2.out": "c"}), Settings{}).Digest
	good := []member{{"./p/1.in", "a", false}, {"p/1.out", "b", false}, {"p/g/2.in", "../1.in", true}, {`p\g\2.out`, "c", false}}
	for name, pack := range map[string]func(testing.TB, ...member) []byte{"zip": zipOf, "tar": tarOf, "tar.gz": tarGzOf} {
		t.Run(name, func(t *testing.T) {
			whole := pack(t, good...)
			equal(t, open(t, saved(t, whole), Settings{}).Digest, want)
			refused(t, saved(t, whole[:len(whole)/2-1]), Settings{}, "reading the problem")
			canary := filepath.Join(write(t, files{"canary": "secret"}), "canary")
			for want, bad := range map[string]member{
				`"../3.in", which is not a plain`: {"../3.in", "", false},
				`"/3.in", which is not a plain`:   {"/3.in", "", false},
				"holds p/1.out twice":             {"p/1.out", "", false},
				"p/1.ans: the link does not":      {"p/1.ans", canary, true},
				"p/g/2.ans: the link does not":    {"p/g/2.ans", "2.ans", true},
				"p/more: the link does not":       {"p/more", "/elsewhere", true},
				"is a link to a directory":        {"p/h", "g", true},
			} {
				refused(t, saved(t, pack(t, append(good, bad)...)), Settings{}, want)
			}
		})
	}
	refused(t, saved(t, []byte("1 2\n")), Settings{}, "nor a zip, tar or tar.gz")
}

func TestOversizedArchivesAreRefusedUnread(t *testing.T) {
	claiming := func(sizes ...uint64) []byte {
		var b bytes.Buffer
		z := zip.NewWriter(&b)
		for i, size := range sizes {
			_, err := z.CreateRaw(&zip.FileHeader{Name: fmt.Sprint(i, ".in"), Method: zip.Deflate, UncompressedSize64: size})
			must(t, err)
		}
		must(t, z.Close())
		return b.Bytes()
	}
	var header bytes.Buffer
	must(t, tar.NewWriter(&header).WriteHeader(&tar.Header{Name: "1.in", Size: maxFileBytes + 1}))
	for name, archive := range map[string][]byte{
		"one file": claiming(maxFileBytes + 1), "all files": claiming(maxTotalBytes, 1), "overflow": claiming(1 << 63),
		"a tar's file": header.Bytes(), "entries": claiming(make([]uint64, maxEntries+1)...),
	} {
		if _, err := Open(saved(t, archive), Settings{}); !errors.Is(err, brig.ErrTooLarge) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

// testdata/v1.zip is legacyPackage as the first release stored it. Every later release must read it.
func TestStoredFormat(t *testing.T) {
	fresh := open(t, write(t, legacyPackage), Settings{})
	var again bytes.Buffer
	must(t, fresh.WriteArchive(&again))
	for _, name := range []string{"testdata/v1.zip", saved(t, again.Bytes())} {
		p := open(t, name, Settings{})
		equal(t, p.Digest, fresh.Digest)
		equal(t, p.Manifest, fresh.Manifest)
		for _, s := range fresh.sums() {
			equal(t, text(t, p, s), text(t, fresh, s))
		}
	}
}

// testdata/v1-2025-09.zip is a package of that format without a time limit, as the first release stored it.
func TestAStoredPackageKeepsItsMeaning(t *testing.T) {
	p := open(t, "testdata/v1-2025-09.zip", Settings{})
	equal(t, p.Digest, Sum("23ad1558ed32c774499e98af2a8706a1f878808d67091c27aa9540b636ff3f4b"))
	equal(t, testNames(p), []string{"sample/1", "secret/1 copy", "secret/2", "secret/10"})
	equal(t, text(t, p, p.Tests[3].Answer), "20\n")
	timed := p.Timing.All(len(p.Tests))
	equal(t, []any{len(timed), timed[0].Name, timed[0].Right, timed[0].Lower}, []any{1, "submissions/accepted/ok.py", true, []int{0, 1, 2, 3}})
}

func TestStoredManifestsAreNotTrusted(t *testing.T) {
	empty := sum(nil)
	stored := func(version int, rest, content string) string {
		manifest := fmt.Sprintf(`{"version":%d,"tests":[{"name":"1","input":%q,"answer":%[2]q%s}]}`, version, empty, rest)
		return saved(t, zipOf(t, member{name: manifestName, content: manifest}, member{name: contentDir + string(empty), content: content}))
	}
	equal(t, text(t, open(t, stored(1, `,"compare":{}`, ""), Settings{}), empty), "")
	refused(t, stored(3, `,"novelty":1`, ""), Settings{}, "has version 3 and this brig reads up to version 2")
	refused(t, stored(1, "", ""), Settings{}, "nothing judges test 1")
	refused(t, stored(1, `,"compare":{},"files":[{"path":"a","content":"b"}]`, ""), Settings{}, "which is missing")
	if _, err := open(t, stored(1, `,"compare":{}`, "forged"), Settings{}).Read(empty); err == nil {
		t.Error("content was read under another's hash")
	}
}

func TestContentCountsEachTimeItIsNamed(t *testing.T) {
	const mebibyte = 1 << 20
	content := strings.Repeat("x", mebibyte)
	stored := func(tests, attached, included int) string {
		file := File{Path: "a", Content: sum([]byte(content))}
		test := Test{Name: "1", Input: file.Content, Answer: file.Content, Compare: &compare.Rules{}, Files: slices.Repeat([]File{file}, attached)}
		manifest, err := json.Marshal(Manifest{
			Version: Version, Tests: slices.Repeat([]Test{test}, tests), Include: map[string][]File{"default": slices.Repeat([]File{file}, included)},
		})
		must(t, err)
		return saved(t, zipOf(t, member{name: manifestName, content: string(manifest)}, member{name: contentDir + string(file.Content), content: content}))
	}
	const most = maxFileBytes / mebibyte
	open(t, stored(2, most, most), Settings{})
	refused(t, stored(1, most+1, 0), Settings{}, "the files of test 1 is larger")
	refused(t, stored(1, 0, most+1), Settings{}, "programs and included files is larger")
	refused(t, stored(maxTotalBytes/mebibyte, 0, 0), Settings{}, "the problem's content is larger")
}

func FuzzArchive(f *testing.F) {
	members := []member{{"1.in", "a", false}, {"1.out", "1.in", true}}
	f.Add(zipOf(f, members...))
	f.Add(tarOf(f, members...))
	f.Add(tarGzOf(f, members...))
	f.Fuzz(func(t *testing.T, archive []byte) {
		if p, err := Open(saved(t, archive), Settings{}); err == nil {
			defer p.Close()
			var again bytes.Buffer
			if p.WriteArchive(&again) == nil {
				equal(t, open(t, saved(t, again.Bytes()), Settings{}).Digest, p.Digest)
			}
		}
	})
}
