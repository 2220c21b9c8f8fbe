package drivers

import (
	"bytes"
	_ "embed"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig/internal/sandbox/guest/cell"
)

//go:embed shell.bash
var shellDriver string

// shellLoop is one line, so that Bash's messages count a script's lines from 1. A script's own redirections of the
// three streams end with it, and the inner loop takes a stray break or continue.
const shellLoop = `eval "$1"; while exec </dev/null >&"$__brig_out" 2>&"$__brig_err" && { __brig_next; } 2>/dev/null; ` +
	`do builtin set -- "${__brig_args[@]}"; for _ in 1; do builtin eval "$__brig_enter" || break; builtin eval -- "$__brig_code"; done; ` +
	`{ __brig_done $?; } 2>/dev/null; done`

// Bash returns the command that keeps a shell. It sends package cell's events, and takes a [ShellRequest].
func Bash(command string) []string { return []string{command, "-c", shellLoop, "bash", shellDriver} }

// IsShellName reports whether a shell can have a variable of that name.
func IsShellName(name string) bool {
	const digits, letters = "0123456789", "_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	return name != "" && strings.Trim(name, letters+digits) == "" && !strings.Contains(digits, name[:1])
}

// ShellRequest writes a request as Bash's own statements, since Bash cannot read JSON. The input, which may be nil,
// is encoded as the shell reads it. The code has no NUL, and each name in Env passes [IsShellName].
func ShellRequest(req cell.Request, stdin io.Reader) io.Reader {
	enter := []string{":"}
	if req.Reseed {
		enter = append(enter, fmt.Sprint("RANDOM=", rand.Int32()))
	}
	if req.Dir != "" {
		enter = append(enter, "__brig_cd "+quote(req.Dir))
	}
	for _, name := range slices.Sorted(maps.Keys(req.Env)) {
		if name != "BRIG_DISPLAY" {
			enter = append(enter, "__brig_export "+quote(name)+" "+quote(req.Env[name]))
		}
	}
	parts := []io.Reader{strings.NewReader("\n")}
	if stdin != nil {
		enter = append(enter, `exec < <(builtin printf %b "${__brig_input[@]}" 2>/dev/null)`)
		parts = append(parts, &shellInput{source: stdin, plain: make([]byte, 32<<10)})
	}
	var args strings.Builder
	for _, arg := range req.Args {
		args.WriteString(quote(arg) + " ")
	}
	last := fmt.Sprintf("__brig_args=(%s) __brig_enter=%s __brig_code=%s __brig_id=%d", &args, quote(strings.Join(enter, " && ")), quote(req.Code), req.ID)
	return io.MultiReader(append(parts, strings.NewReader(statement(last)))...)
}

func statement(text string) string { return fmt.Sprintf("%d\n%s", len(text), text) }

func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// A shellInput turns its source into statements that gather it for printf's %b, since no variable can hold a NUL.
type shellInput struct {
	source  io.Reader
	plain   []byte
	encoded bytes.Buffer
}

func (r *shellInput) Read(p []byte) (int, error) {
	if r.encoded.Len() == 0 {
		n, err := io.ReadFull(r.source, r.plain)
		if n == 0 || err != nil && err != io.ErrUnexpectedEOF {
			return 0, err
		}
		const hex = "0123456789abcdef"
		text := []byte("__brig_input+=('")
		for _, b := range r.plain[:n] {
			if b < ' ' && b != '\n' || b > '~' || b == '\\' || b == '\'' {
				text = append(text, '\\', 'x', hex[b>>4], hex[b&15])
			} else {
				text = append(text, b)
			}
		}
		r.encoded.WriteString(statement(string(text) + "')"))
	}
	return r.encoded.Read(p)
}
