package tutorialcheck

import (
	"bufio"
	"cmp"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestTheJudgesTutorial(t *testing.T) {
	testenv.Tool(t, "gcc", "apt install gcc")
	newReader(t).follow("judge.md")
}

func TestTheAgentsTutorial(t *testing.T) {
	bin := filepath.Join(cmp.Or(os.Getenv("BRIG_SDK_CACHE"), "/var/cache/brig-test/sdk"), "py/bin")
	testenv.Tool(t, filepath.Join(bin, "python"), "bash .ci/setup/sdk.sh")
	r := newReader(t, bin)
	r.env = append(r.env, "PYTHONPATH="+filepath.Join(r.repo, "sdk/python/src"), "PYTHONDONTWRITEBYTECODE=1")
	r.follow("agent.md")
}

var (
	block = regexp.MustCompile("(?s)(?:Save this as `([^`]+)`:\n\n)?```(\\w+)\n(.*?)```\n")
	// Times, sizes, digests and the means of measuring differ between runs or machines, as do columns' widths.
	measured = regexp.MustCompile(`\b[\d.]+ ?(µs|ms|s|[KMG]iB)\b|\b[0-9a-f]{64}\b|\((cgroup|sampled)\)`)
	blanks   = regexp.MustCompile(` +`)
	prompt   = regexp.MustCompile(`(?m)^\$ `)
)

// shownPort is where the pages have a server listen. The test lets the server choose.
const shownPort = "8741"

// A reader works in an empty directory beside a clone.
type reader struct {
	*testing.T
	repo, dir, port string
	env             []string
}

func newReader(t *testing.T, path ...string) *reader {
	testenv.Root(t)
	testenv.Tool(t, "python3", "apt install python3")
	top := t.TempDir()
	repo, err := filepath.Abs("../../..")
	r := &reader{T: t, repo: repo, dir: filepath.Join(top, "work"), port: shownPort}
	r.must(err, os.Symlink(repo, filepath.Join(top, "brig")), os.Mkdir(r.dir, 0o755))
	path = append(path, filepath.Dir(testenv.Binary(t, "brig")), os.Getenv("PATH"))
	r.env = append(os.Environ(), "BRIG_HOME="+filepath.Join(top, "home"), "PATH="+strings.Join(path, ":"))
	return r
}

func (r *reader) must(errs ...error) {
	r.Helper()
	if err := errors.Join(errs...); err != nil {
		r.Fatal(err)
	}
}

func (r *reader) follow(page string) {
	text, err := os.ReadFile(filepath.Join(r.repo, "docs/tutorial", page))
	r.must(err)
	blocks := block.FindAllStringSubmatch(string(text), -1)
	if len(blocks) == 0 {
		r.Fatal("the page has no steps")
	}
	for _, m := range blocks {
		file, kind, body := m[1], m[2], strings.ReplaceAll(m[3], shownPort, r.port)
		switch {
		case file != "":
			r.must(os.WriteFile(filepath.Join(r.dir, file), []byte(body), 0o644))
		case kind == "console":
			for _, step := range prompt.Split(body, -1)[1:] {
				command, shown, _ := strings.Cut(step, "\n")
				if got := r.enter(command); steady(got) != steady(shown) {
					r.Errorf("$ %s\n%s\nbut the page shows\n%s", command, got, shown)
				}
			}
		default:
			r.Fatalf("this is neither saved nor typed:\n%s", body)
		}
	}
}

// enter types a command, and returns what it printed.
func (r *reader) enter(command string) string {
	if variable, ok := strings.CutPrefix(command, "export "); ok {
		r.env = append(r.env, variable)
		return ""
	}
	if server, ok := strings.CutSuffix(command, shownPort+" &"); ok {
		return r.serve(server + "0")
	}
	out, err := r.shell(command).CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		r.must(err)
	}
	return string(out)
}

// serve starts a server that prints its URL, and returns that with the page's port.
func (r *reader) serve(command string) string {
	cmd := r.shell("exec " + command)
	out, err := cmd.StdoutPipe()
	r.must(err, cmd.Start())
	r.Cleanup(func() { _ = cmd.Wait() })
	url, err := bufio.NewReader(out).ReadString('\n')
	r.must(err)
	port := strings.LastIndex(url, ":") + 1
	r.port = strings.TrimSpace(url[port:])
	return url[:port] + shownPort + "\n"
}

func (r *reader) shell(command string) *exec.Cmd {
	cmd := exec.CommandContext(r.Context(), "sh", "-c", command)
	cmd.Dir, cmd.Env = r.dir, r.env
	return cmd
}

func steady(output string) string {
	return blanks.ReplaceAllString(measured.ReplaceAllString(output, "_"), " ")
}
