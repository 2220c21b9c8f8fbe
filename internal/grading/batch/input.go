package batch

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/strictjson"
	"github.com/brig-sandbox/brig/internal/base/units"
	"github.com/brig-sandbox/brig/internal/grading"
	"github.com/brig-sandbox/brig/judge"
)

const (
	maxLine = 128 << 20
	maxID   = 1024
)

// An item is one line of the input.
type item struct {
	ID json.RawMessage `json:"id"`
	// Task groups the samples of pass@k. By default those that have the same tests are one task.
	Task    string        `json:"task"`
	Request *brig.Request `json:"request"`
	Judge   *judgement    `json:"judge"`
}

type judgement struct {
	Problem string `json:"problem"`
	judge.Inline
	judge.Submission
}

// keyOf gives one form to all the spellings of an id. The text "1" and the number 1 are two ids.
func keyOf(id json.RawMessage) (string, error) {
	var text string
	switch {
	case len(id) == 0:
		return "", errors.New(`it has no "id"`)
	case len(id) > maxID:
		return "", fmt.Errorf("its id is longer than %d bytes", maxID)
	case id[0] == '"' && json.Unmarshal(id, &text) == nil:
		return `"` + text, nil
	case id[0] == '-' || '0' <= id[0] && id[0] <= '9':
		return string(id), nil
	}
	return "", errors.New("its id must be text or a number")
}

func parse(line []byte) (it item, key string, err error) {
	if !bytes.HasPrefix(line, []byte("{")) {
		return it, "", errors.New(`it is not a JSON object, such as {"id": "a", "request": {...}}`)
	}
	switch err := strictjson.Unmarshal(line, &it); {
	case errors.Is(err, strictjson.ErrTruncated):
		return it, "", errors.New("its JSON ends too soon: write each object on one line")
	case errors.Is(err, strictjson.ErrTrailing):
		return it, "", errors.New("it goes on after its object: write one object on each line")
	case err != nil:
		return it, "", err
	case (it.Request == nil) == (it.Judge == nil):
		return it, "", errors.New(`it needs either a "request" or a "judge"`)
	case it.Judge != nil:
		if err := grading.OneProblem(it.Judge.Problem != "", !it.Judge.IsZero()); err != nil {
			return it, "", errors.New(fault.From(err).Detail)
		}
	}
	key, err = keyOf(it.ID)
	return it, key, err
}

var errLong = errors.New("it is longer than " + units.Size(maxLine).String())

// readLine returns the next line without the space around it. Of a line that is too long it keeps nothing.
func readLine(in *bufio.Reader) (line []byte, err error) {
	size := 0
	for err = bufio.ErrBufferFull; errors.Is(err, bufio.ErrBufferFull); {
		var part []byte
		part, err = in.ReadSlice('\n')
		if size += len(part); size <= maxLine {
			line = append(line, part...)
		}
	}
	switch {
	case err != nil && (size == 0 || !errors.Is(err, io.EOF)):
		return nil, err
	case size > maxLine:
		return nil, errLong
	}
	return trim(line), nil
}

func trim(line []byte) []byte { return bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\uFEFF"))) }

func isUTF16(in *bufio.Reader) bool {
	mark, _ := in.Peek(2)
	return string(mark) == "\xff\xfe" || string(mark) == "\xfe\xff" || string(mark) == "{\x00"
}

// Count returns the number of lines that are not blank.
func Count(r io.Reader) (n int) {
	for in := bufio.NewReaderSize(r, 64<<10); ; {
		switch line, err := readLine(in); {
		case len(line) > 0 || errors.Is(err, errLong):
			n++
		case err != nil:
			return n
		}
	}
}
