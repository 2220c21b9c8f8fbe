package judge0

import (
	"archive/zip"
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/timed"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/config"
	"github.com/brig-sandbox/brig/internal/sandbox/language"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

type object = map[string]any

var offer = &brig.Info{Languages: []string{"bash", "c"}, Ceilings: brig.Limits{
	CPU: time.Minute, ExtraCPU: time.Second, Wall: time.Minute, MemoryBytes: 1 << 30, Processes: 100,
	StackBytes: 1 << 30, OutputBytes: 1 << 30, KeepBytes: 1 << 30, FileBytes: 1 << 30,
}}

func newAPI(t testing.TB) *API {
	languages, err := language.NewSet(nil, "")
	testenv.Check(t, err)
	a, err := New(&timed.Runner{}, languages, &config.File{}, home.Home(t.TempDir()))
	testenv.Check(t, err)
	return a
}

// zipped takes names and contents in turn.
func zipped(parts ...string) string {
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	for pair := range slices.Chunk(parts, 2) {
		file, _ := w.Create(pair[0])
		_, _ = file.Write([]byte(pair[1]))
	}
	w.Close()
	return base64.StdEncoding.EncodeToString(archive.Bytes())
}

func TestWhatIsWrongWithASubmissionIsNamed(t *testing.T) {
	a := newAPI(t)
	project := func(parts ...string) string {
		return `"language_id": 89, "source_code": null, "additional_files": "` + zipped(parts...) + `"`
	}
	for _, c := range []struct{ fields, want string }{
		{`"unknown": 1, "memory_limit": "64000.0", "enable_network": "false", "cpu_time_limit": null, "callback_url": ""`, "null"},
		{`"language_id": "50", "compiler_options": "-O0"`, "null"},
		{project("run", "true"), "null"},
		{`"language_id": 70`, `"language_id":["language with id 70 doesn't exist`},
		{`"language_id": 71`, `"language_id":`},
		{`"source_code": " "`, `"source_code":["can't be blank"]`},
		{`"cpu_time_limit": 61, "memory_limit": "lots"`, `{"cpu_time_limit":["must be a number from 0.001 to 60"],"memory_limit":`},
		{`"max_file_size": 0`, `"max_file_size":`},
		{`"enable_network": true`, `"enable_network":`},
		{`"` + perProcessTime + `": true`, perProcessTime},
		{`"` + perProcessMemory + `": "true"`, perProcessMemory},
		{`"callback_url": "http://example.com/"`, `"callback_url":["is not allowed`},
		{`"compiler_options": "-O0"`, "only for C, C++"},
		{`"command_line_arguments": "'a"`, "inside a quotation"},
		{`"additional_files": "?"`, "is not base64"},
		{`"additional_files": "AAAA"`, "is not a zip file"},
		{`"additional_files": "` + zipped("../a", "") + `"`, "leaves /box"},
		{`"additional_files": "` + zipped("main.sh", "") + `"`, "rename it"},
		{`"additional_files": "` + zipped("a", strings.Repeat("\x00", maxExtracted), "b", "1") + `"`, "more than 32 MiB"},
		{project("folder/run", "true"), "not inside a folder"},
		{project("run", "true") + `, "command_line_arguments": "a"`, "write it in the script"},
	} {
		var in input
		testenv.Check(t, decode([]byte(`{"language_id": 46, "source_code": "true", `+c.fields+"}"), &in))
		_, wrong := a.check(&in, false, offer)
		if got, _ := json.Marshal(wrong); !strings.Contains(string(got), c.want) {
			t.Errorf("%.100s: want %s, got %s", c.fields, c.want, got)
		}
	}
}

func TestOutputIsComparedWithoutTrailingSpace(t *testing.T) {
	for other, want := range map[string]bool{"a b\nc": true, "a b \r\nc\r\n\r\n": true, " a b\nc": false, "a  b\nc": false, "a b\n\nc": false, "a b": false, "a b\nc\nd": false} {
		if sameLines([]byte("a b\nc\n"), []byte(other)) != want || sameLines([]byte(other), []byte("a b\nc\n")) != want {
			t.Errorf("%q: want %t", other, want)
		}
	}
}

func TestTheStoreIsBoundedAndExpires(t *testing.T) {
	s, who := newStore(t.TempDir(), 4*block, time.Hour), caller.Identity{Name: "a", ID: "1"}
	refs, err := s.add(who, []*submission{{}, {}, {}})
	testenv.Check(t, err)
	done, waiting := refs[0], refs[1]
	c, err := s.claim(done)
	testenv.Check(t, err)
	if second, _ := s.claim(done); second != nil {
		t.Error("a submission was claimed twice")
	}
	testenv.Check(t, s.finish(done, &verdict{Status: accepted}))
	c.done()

	s = newStore(s.dir, s.most, s.keep) // as after a restart
	s.sweep()
	if _, err := s.add(who, []*submission{{}}); !errors.Is(err, brig.ErrAtCapacity) {
		t.Errorf("a full store gave %v", err)
	}
	_, err = s.add(caller.Identity{Name: "a", ID: "2"}, []*submission{{}})
	testenv.Check(t, err)

	age := func(r ref, ending string) {
		testenv.Check(t, os.Chtimes(s.path(r, ending), time.Time{}, time.Now().Add(-2*time.Hour)))
		s.sweep()
	}
	age(waiting, inFile)
	age(done, inFile)
	if len(s.list(done.folder)) != 3 {
		t.Error("a submission expired before its verdict did")
	}
	age(done, outFile)
	if _, err := s.verdict(done); !errors.Is(err, fs.ErrNotExist) || len(s.files(done.folder)) != 2 {
		t.Errorf("an expired submission gave %v", err)
	}
	_, err = s.add(who, []*submission{{}, {}})
	testenv.Check(t, err)
}

func TestStoredSubmissionsOfVersion1Open(t *testing.T) {
	s := newStore(t.TempDir(), 1<<20, time.Hour)
	testenv.Check(t, os.CopyFS(s.dir, os.DirFS("testdata/v1")))
	folder := folderOf(caller.Identity{Name: "app", ID: "id"})
	done, waiting := ref{folder, "11111111-1111-4111-8111-111111111111"}, ref{folder, "22222222-2222-4222-8222-222222222222"}
	sub, err := s.submission(done)
	testenv.Check(t, err)
	v, err := s.verdict(done)
	testenv.Check(t, err)
	shown, err := view{fields: strings.Fields("status_id stdout stderr time memory exit_code source_code expected_output cpu_time_limit finished_at")}.of(done, sub, v)
	const want = `{"cpu_time_limit":"5.0","exit_code":0,"expected_output":"no","finished_at":"2026-12-30T10:00:01.000Z","memory":1024,` +
		`"source_code":"cat","status_id":4,"stderr":null,"stdout":"hi","time":"0.002"}`
	if got, _ := json.Marshal(shown); string(got) != want {
		t.Errorf("got %s and %v", got, err)
	}

	if got := s.pending(); !slices.Equal(got, []ref{waiting}) {
		t.Fatalf("pending: %v", got)
	}
	sub, err = s.submission(waiting)
	testenv.Check(t, err)
	job, err := (&trial{submission: sub}).job()
	if req := job.Request; err != nil || string(job.Code) != "cat" || string(req.StdinBytes) != "hi" || req.Limits.MemoryBytes != 128000<<10 || req.Args[0] != "a b" || !job.MergeStderr {
		t.Errorf("got %+v and %v", job, err)
	}

	testenv.Check(t, os.WriteFile(s.path(done, outFile), []byte(`{"version": 2, "status": "new"}`), 0o600))
	if _, err := s.verdict(done); !errors.Is(err, brig.ErrUnsupported) {
		t.Errorf("a later version gave %v", err)
	}
}

func FuzzSubmission(f *testing.F) {
	f.Add([]byte(`{"language_id": 50, "source_code": "a", "compiler_options": "-DA='b c'", "memory_limit": "4096", "enable_network": 0}`))
	f.Add([]byte(`{"language_id": 89, "additional_files": "` + zipped("run", "true") + `"}`))
	a := newAPI(f)
	f.Fuzz(func(t *testing.T, body []byte) {
		var in input
		if decode(body, &in) != nil {
			return
		}
		if s, _ := a.check(&in, false, offer); s != nil {
			if job, err := (&trial{submission: s}).job(); err != nil || job.Request.Limits.CPU <= 0 || job.Request.Limits.CPU > offer.Ceilings.CPU {
				t.Errorf("an accepted submission gave %+v and %v", job.Request.Limits, err)
			}
		}
	})
}

func FuzzUnzip(f *testing.F) {
	seed, _ := base64.StdEncoding.DecodeString(zipped(`a\b`, "text", "c/", ""))
	f.Add(seed)
	f.Fuzz(func(t *testing.T, archive []byte) {
		files, _ := unzip(archive)
		size := 0
		for _, file := range files {
			size += len(file.Bytes)
		}
		if size > maxExtracted || len(files) > maxEntries {
			t.Errorf("%d files hold %d bytes", len(files), size)
		}
	})
}

func FuzzWords(f *testing.F) {
	f.Add(`a "b \"c\" \d" '' e\ f`)
	f.Fuzz(func(t *testing.T, line string) {
		list, err := words(line)
		if err != nil || len(line) > 500 {
			return
		}
		quoted := ""
		for _, word := range list {
			quoted += " '" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
		if again, err := words(quoted); !slices.Equal(again, list) {
			t.Errorf("%q gave %q, and then %q and %v", line, list, again, err)
		}
	})
}
