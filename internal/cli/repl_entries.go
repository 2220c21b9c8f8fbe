package cli

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/term"

	"github.com/brig-sandbox/brig/internal/base/bom"
)

// entries splits what is typed, or piped, into cells.
type entries struct {
	in       *os.File
	terminal *term.Terminal
	keys     keyboard
	piped    *bufio.Reader
	// ahead holds lines that have been read, such as one that ended the last entry by beginning the next.
	ahead []string

	mu     sync.Mutex
	cooked *term.State
}

// A keyboard turns Ctrl-C, at which package term would give up, into clearing the line and entering it.
type keyboard struct {
	io.Reader
	cancelled bool
}

func (k *keyboard) Read(p []byte) (int, error) {
	const ctrlC, clearLine = 3, "\x01\x0b\r"
	n, err := k.Reader.Read(p[:max(1, len(p)-len(clearLine))])
	if bytes.IndexByte(p[:n], ctrlC) >= 0 {
		k.cancelled = true
		return copy(p, clearLine), err
	}
	return n, err
}

func newEntries(in, prompts *os.File) *entries {
	e := &entries{in: in, keys: keyboard{Reader: in}}
	if term.IsTerminal(int(in.Fd())) {
		e.terminal = term.NewTerminal(struct {
			io.Reader
			io.Writer
		}{&e.keys, prompts}, "")
	} else {
		e.piped = bufio.NewReader(bom.NewReader(in))
	}
	return e
}

// restore undoes raw mode, also while a read is blocked in it.
func (e *entries) restore() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.cooked != nil {
		_ = term.Restore(int(e.in.Fd()), e.cooked) // the terminal may have gone
		e.cooked = nil
	}
}

func (e *entries) line(prompt string) (line string, err error) {
	switch {
	case len(e.ahead) > 0:
		line, e.ahead = e.ahead[0], e.ahead[1:]
		return line, nil
	case e.terminal == nil:
		if line, err = e.piped.ReadString('\n'); line != "" {
			err = nil
		}
		lines := strings.Split(strings.TrimRight(line, "\r\n"), "\r") // some files end their lines so
		e.ahead = lines[1:]
		return lines[0], err
	}
	if width, height, err := term.GetSize(int(e.in.Fd())); err == nil && width > 0 {
		_ = e.terminal.SetSize(width, height)
	}
	e.terminal.SetPrompt(prompt)
	return e.terminal.ReadLine()
}

// next returns one entry, or io.EOF.
func (e *entries) next(language string) (_ string, err error) {
	if e.terminal != nil {
		e.mu.Lock()
		e.cooked, err = term.MakeRaw(int(e.in.Fd()))
		e.mu.Unlock()
		if err != nil {
			return "", err
		}
		defer e.restore()
	}
	s := syntax{python: strings.HasPrefix(strings.ToLower(language), "py")}
	var entry strings.Builder
	for prompt := ">>> "; ; prompt = "... " {
		line, err := e.line(prompt)
		blank := strings.TrimSpace(line) == ""
		switch {
		case errors.Is(err, io.EOF) && entry.Len() > 0:
			return entry.String(), nil
		case err != nil:
			return "", err
		case e.keys.cancelled:
			e.keys.cancelled = false
			return "", nil
		case entry.Len() == 0 && (strings.HasPrefix(line, "!") || strings.HasPrefix(line, "%")):
			return line, nil
		case blank && e.terminal != nil && s.quote == "":
			return entry.String(), nil
		case s.block && !s.open() && !s.decorated && !blank && !continuesBlock(line):
			e.ahead = slices.Insert(e.ahead, 0, line)
			return entry.String(), nil
		}
		entry.WriteString(line + "\n")
		if s.scan(line); !s.open() && !s.block {
			return entry.String(), nil
		}
	}
}

func continuesBlock(line string) bool {
	word := line[:len(line)-len(strings.TrimLeft(line, "abcdefghijklmnopqrstuvwxyz_"))]
	return strings.ContainsRune(" \t#", rune(line[0])) || slices.Contains([]string{"else", "elif", "except", "finally"}, word)
}

// syntax knows just enough of Python and of the languages with braces to tell that an entry goes on.
type syntax struct {
	python bool

	depth     int
	quote     string // what closes the string or comment that is open
	continued bool
	// block is set once Python has begun a compound statement, which only the next statement ends.
	block, decorated bool
}

func (s *syntax) open() bool { return s.depth > 0 || s.quote != "" || s.continued }

func (s *syntax) scan(line string) {
	comment, long := "//", []string{"`", "/*"}
	if s.python {
		comment, long = "#", []string{`"""`, `'''`}
	}
	if !s.open() && strings.TrimSpace(line) != "" {
		s.decorated = s.python && line[0] == '@'
	}
	var last byte
	for i := 0; i < len(line) && (s.quote != "" || !strings.HasPrefix(line[i:], comment)); i++ {
		rest := line[i:]
		if line[i] != ' ' && line[i] != '\t' {
			last = line[i]
		}
		opener := slices.IndexFunc(long, func(q string) bool { return strings.HasPrefix(rest, q) })
		switch {
		case line[i] == '\\' && len(rest) > 1:
			i, last = i+1, 0
		case s.quote != "":
			if strings.HasPrefix(rest, s.quote) {
				i, s.quote = i+len(s.quote)-1, ""
			}
		case opener >= 0:
			i, s.quote = i+len(long[opener])-1, strings.Replace(long[opener], "/*", "*/", 1)
		case line[i] == '"' || line[i] == '\'':
			s.quote = rest[:1]
		case strings.IndexByte("([{", line[i]) >= 0:
			s.depth++
		case strings.IndexByte(")]}", line[i]) >= 0:
			s.depth--
		}
	}
	if s.continued = last == '\\'; (s.quote == `"` || s.quote == "'") && !s.continued {
		s.quote, s.depth = "", 0 // a mistake, which the language will name
	}
	s.block = s.block || s.decorated || s.python && last == ':' && !s.open()
}
