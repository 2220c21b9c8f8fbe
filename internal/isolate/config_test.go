package isolate

import (
	"io/fs"
	"os"
	"reflect"
	"strings"
	"testing"
)

const sampleConfig = `# boxes
box_root = /srv/boxes/
lock_root=/run/l
cg_root = auto:/run/isolate/cgroup
first_uid = 60000
first_gid = 61000
num_boxes = 1000
restricted_init = 1
syscall_flags = 3
box7.cpus = 0,2-3
box7.mems = 1
`

func TestConfigAsUsersSaveIt(t *testing.T) {
	want := &config{
		boxRoot: "/srv/boxes", lockRoot: "/run/l", cgRoot: "auto:/run/isolate/cgroup",
		firstUID: 60000, firstGID: 61000, numBoxes: 1000, restrictedInit: true, syscallFlags: 3,
		cpus: map[uint32]bitmask{7: {0b1101}}, mems: map[uint32]bitmask{7: {0b10}},
	}
	for _, text := range []string{sampleConfig, "\ufeff" + sampleConfig, strings.ReplaceAll(sampleConfig, "\n", " \r\n"), strings.ReplaceAll(sampleConfig, "\n", "\r"), strings.TrimSpace(sampleConfig)} {
		if got, err := parseConfig(text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: %+v, %v", text, got, err)
		}
	}
}

func TestBadConfigNamesTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"\nbox_root":                             "line 2: write KEY = VALUE",
		"BOX_ROOT = /a":                          "lower case",
		"box_root = a":                           "absolute",
		"first_uid = 0":                          "cannot be 0",
		"first_uid = 5":                          "go together",
		"box1.cpus = 3-1":                        "not a list",
		"box1.cpus = 0-9999":                     "not a list",
		"box.cpus = 1":                           "unknown key",
		"b\x00o\x00":                             "UTF-16",
		"first_uid=5\nfirst_gid=5\nsubid_user=a": "either",
	} {
		if _, err := parseConfig(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func subidFiles(name string) ([]byte, error) {
	text, ok := map[string]string{
		"/etc/subuid": "ann:100000:65536\nisolate:200000:500\nbob:300000:1\nzero:0:10\n",
		"/etc/subgid": "isolate:400000:300\nzero:0:10\n",
	}[name]
	if !ok {
		return nil, fs.ErrNotExist
	}
	return []byte(text), nil
}

func TestRangeOfUIDs(t *testing.T) {
	for text, want := range map[string]idRange{
		"":                                  {0x70010000, 0x70010000, 65536},
		"subid_user = isolate":              {200000, 400000, 300},
		"subid_user = isolate\nnum_boxes=7": {200000, 400000, 7},
		"first_uid=60000\nfirst_gid=60000\nnum_boxes=2147483647": {60000, 60000, 65536},
		"first_uid=4294967290\nfirst_gid=1":                      {4294967290, 1, 5},
		"subid_user = bob":                                       {},
		"subid_user = zero":                                      {},
	} {
		c, err := parseConfig(text)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := c.ids(subidFiles); (err != nil) != (want == idRange{}) || err == nil && got != want {
			t.Errorf("%q: %v, %v", text, got, err)
		}
	}
}

func FuzzConfig(f *testing.F) {
	f.Add(sampleConfig)
	f.Add("subid_user = isolate\nnum_boxes = 4294967294")
	f.Fuzz(func(t *testing.T, text string) {
		c, err := parseConfig(text)
		if err != nil {
			return
		}
		r, err := c.ids(func(string) ([]byte, error) { return []byte(text), nil })
		if err == nil && (r.uid == 0 || r.gid == 0 || r.count == 0 || uint64(max(r.uid, r.gid))+uint64(r.count)-1 > maxID) {
			t.Fatalf("the range %v holds root, or wraps round", r)
		}
	})
}

func TestRecordFormat(t *testing.T) {
	text, err := os.ReadFile("testdata/record-v1")
	if err != nil {
		t.Fatal(err)
	}
	want := record{creator: owner{1000, 1001}, guest: owner{0x70010000, 0x70010001}, quota: true}
	if got, err := parseRecord(string(text)); err != nil || *got != want || want.String() != string(text) {
		t.Errorf("%+v, %v", got, err)
	}
	for _, bad := range []string{string(text[:40]), strings.Replace(string(text), " 1 ", " 2 ", 1)} {
		if _, err := parseRecord(bad); err == nil {
			t.Errorf("accepted %q", bad)
		}
	}
	if got, err := parseRecord("\x01\x02\x00\x00"); got != nil || err != nil {
		t.Errorf("another program's lock file: %v, %v", got, err)
	}
}

func FuzzRecord(f *testing.F) {
	f.Add(record{}.String())
	f.Fuzz(func(t *testing.T, text string) {
		if r, _ := parseRecord(text); r != nil {
			if again, err := parseRecord(r.String()); err != nil || *again != *r {
				t.Fatalf("%+v became %+v, %v", r, again, err)
			}
		}
	})
}
