// Package traceback finds the report of an uncaught exception at the end of a program's stderr.
//
// The program wrote that text, so what is found is only its own word.
package traceback

import (
	"slices"
	"strings"
	"unicode"

	"github.com/brig-sandbox/brig"
)

// MaxBytes is how much of the end of stderr is looked at.
const MaxBytes = 64 << 10

func linesOf(stderr string) []string {
	stderr = strings.ToValidUTF8(stderr[max(0, len(stderr)-MaxBytes):], "")
	return strings.Split(strings.TrimRight(strings.ReplaceAll(stderr, "\r\n", "\n"), "\n"), "\n")
}

func join(lines []string) string { return strings.Join(lines, "\n") }

func lastIndex(lines []string, is func(string) bool) int {
	for i, line := range slices.Backward(lines) {
		if is(line) {
			return i
		}
	}
	return -1
}

// heading splits "Name: message", or a bare "Name".
func heading(text string) (name, message string, ok bool) {
	first, _, _ := strings.Cut(text, "\n")
	name, _, _ = strings.Cut(first, ":")
	message = text[min(len(text), len(name)+1):]
	name, _, _ = strings.Cut(name, " [") // Node adds a code
	odd := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_$.<>", r)
	}
	return name, strings.TrimPrefix(message, " "), name != "" && !strings.ContainsFunc(name, odd)
}

const (
	pythonHeader = "Traceback (most recent call last):"
	groupHeader  = "  + Exception Group " + pythonHeader
)

// opensPython allows for an unfinished line before the header, such as a progress bar's.
func opensPython(line string) bool {
	return strings.HasSuffix(line, groupHeader) || strings.HasSuffix(line, pythonHeader) && !strings.HasPrefix(line, " ")
}

// Python returns nil where stderr does not end in Python's report.
func Python(stderr string) *brig.Exception {
	lines := linesOf(stderr)
	start := lastIndex(lines, opensPython)
	// What was ignored as the interpreter shut down comes after what ended the program.
	for start > 0 && strings.HasPrefix(lines[start-1], "Exception ignored ") {
		lines = lines[:start-1]
		start = lastIndex(lines, opensPython)
	}
	headless := start < 0 // as a syntax error in the program itself is
	if headless {
		if start = lastIndex(lines, func(line string) bool { return strings.HasPrefix(line, `  File "`) }); start < 0 {
			return nil
		}
	}
	body := slices.Clone(lines[start+1:])
	if strings.HasSuffix(lines[start], groupHeader) {
		for i, line := range body {
			var own bool
			if body[i], own = strings.CutPrefix(line, "  | "); !own {
				body = body[:i]
				break
			}
		}
	}
	at := slices.IndexFunc(body, func(line string) bool { return line != "" && line[0] != ' ' })
	if at < 0 {
		return nil
	}
	name, message, ok := heading(join(body[at:]))
	if !ok || headless && !strings.HasSuffix(name, "Error") {
		return nil
	}
	for start > 3 && (strings.HasPrefix(lines[start-2], "During handling of the above") || strings.HasPrefix(lines[start-2], "The above exception was")) {
		earlier := lastIndex(lines[:start], opensPython)
		if earlier < 0 {
			break
		}
		start = earlier
	}
	if !strings.HasSuffix(lines[start], groupHeader) && opensPython(lines[start]) {
		lines[start] = pythonHeader
	}
	// A cell's error has the class's name without its module.
	return &brig.Exception{Name: name[strings.LastIndexByte(name, '.')+1:], Message: message, Traceback: join(lines[start:]) + "\n"}
}

func isFrame(line string) bool { return strings.HasPrefix(line, "    at ") }

// Node returns nil where stderr does not end in Node's report.
func Node(stderr string) *brig.Exception {
	lines := linesOf(stderr)
	if !strings.HasPrefix(lines[len(lines)-1], "Node.js v") {
		return nil
	}
	lines = lines[:len(lines)-1]
	// The report opens with the place, the line of code and a mark beneath that.
	mark := lastIndex(lines, func(line string) bool { return strings.Contains(line, "^") && strings.Trim(line, "^ \t") == "" })
	if mark < 0 {
		return Builtin(join(lines))
	}
	thrown := slices.DeleteFunc(slices.Clone(lines[mark+1:]), func(line string) bool { return strings.HasPrefix(line, "(Use `node --trace-uncaught") })
	e := &brig.Exception{Name: "Error", Traceback: strings.TrimRight(join(lines[max(0, mark-2):]), "\n")}
	isError := len(thrown) > 0 && thrown[0] == ""
	if end := slices.IndexFunc(thrown, isFrame); end >= 0 {
		thrown = thrown[:end]
	}
	e.Message = strings.Trim(join(thrown), "\n")
	if name, message, ok := heading(e.Message); ok && isError {
		e.Name, e.Message = name, message
	}
	return e
}

// Builtin returns nil where stderr does not end in the built-in JavaScript engine's report.
func Builtin(stderr string) *brig.Exception {
	lines := linesOf(stderr)
	if start := lastIndex(lines, func(line string) bool { return strings.HasPrefix(line, "Uncaught ") }); start > lastIndex(lines, isFrame) {
		report := join(lines[start:])
		message := strings.TrimPrefix(report, "Uncaught ")
		if len(message) > 1 && message[0] == '\'' && strings.HasSuffix(message, "'") {
			message = message[1 : len(message)-1]
		}
		return &brig.Exception{Name: "Error", Message: message, Traceback: report}
	}
	// The frames may be followed only by the error's properties.
	end := lastIndex(lines, func(line string) bool { return line != "" && line != "}" && line[0] != ' ' }) + 1
	if end == 0 || end == len(lines) || !isFrame(lines[end]) {
		return nil
	}
	// A message may have several lines, and the program's own output may come before it.
	start := lastIndex(lines[:end], func(line string) bool {
		name, _, ok := heading(line)
		return isFrame(line) || ok && (strings.HasSuffix(name, "Error") || strings.HasSuffix(name, "Exception"))
	})
	if start < 0 || isFrame(lines[start]) {
		start = end - 1
	}
	name, message, ok := heading(join(lines[start:end]))
	if !ok {
		return nil
	}
	return &brig.Exception{Name: name, Message: message, Traceback: join(lines[start:])}
}
