package judge0

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/brig-sandbox/brig"
)

const (
	perProcessTime   = "enable_per_process_and_thread_time_limit"
	perProcessMemory = "enable_per_process_and_thread_memory_limit"
	// maxOutput bounds max_file_size, since a submission's output is held in memory.
	maxOutput = 16 << 20
)

// An input is a submission as a client writes it. Unknown fields are passed over, as Judge0 does.
type input struct {
	Language number  `json:"language_id"`
	Source   *string `json:"source_code,omitempty"`
	Stdin    *string `json:"stdin,omitempty"`
	Expected *string `json:"expected_output,omitempty"`
	// Archive is a zip file in base64.
	Archive *string `json:"additional_files,omitempty"`

	CompilerOptions string `json:"compiler_options,omitempty"`
	Arguments       string `json:"command_line_arguments,omitempty"`
	Callback        string `json:"callback_url,omitempty"`

	CPU       *number `json:"cpu_time_limit,omitempty"`
	ExtraCPU  *number `json:"cpu_extra_time,omitempty"`
	Wall      *number `json:"wall_time_limit,omitempty"`
	Memory    *number `json:"memory_limit,omitempty"`
	Stack     *number `json:"stack_limit,omitempty"`
	Processes *number `json:"max_processes_and_or_threads,omitempty"`
	FileSize  *number `json:"max_file_size,omitempty"`
	Runs      *number `json:"number_of_runs,omitempty"`

	MergeStderr      flag `json:"redirect_stderr_to_stdout,omitempty"`
	Network          flag `json:"enable_network,omitempty"`
	PerProcessTime   flag `json:"enable_per_process_and_thread_time_limit,omitempty"`
	PerProcessMemory flag `json:"enable_per_process_and_thread_memory_limit,omitempty"`
}

type batch[T any] struct {
	Submissions []T `json:"submissions"`
}

// A number, or a flag, may be written as a string, which is how a form's values reach many clients.
type (
	number float64
	flag   bool
)

// UnmarshalJSON leaves what is no number to be refused with its field's name.
func (n *number) UnmarshalJSON(data []byte) error {
	value, err := strconv.ParseFloat(strings.Trim(string(data), `" `), 64)
	if *n = number(value); err != nil {
		*n = number(math.NaN())
	}
	return nil
}

func (f *flag) UnmarshalJSON(data []byte) error {
	text := strings.Trim(string(data), `"`)
	value, err := strconv.ParseBool(text)
	if *f = flag(value); err != nil && text != "null" && text != "" {
		return fmt.Errorf("%.40s is not true or false", data)
	}
	return nil
}

func decode(body []byte, v any) error {
	if err := json.Unmarshal(bytes.TrimPrefix(body, []byte("\xef\xbb\xbf")), v); err != nil {
		return invalid("the body is not a submission in JSON: %.200s", err.Error())
	}
	return nil
}

// complaints say what is wrong with a submission, by field.
type complaints map[string][]string

func (c complaints) add(field, format string, args ...any) {
	c[field] = append(c[field], fmt.Sprintf(format, args...))
}

// A limit is one of a submission's numbers. Times are in seconds, and sizes in KiB.
type limit struct {
	name               string
	asked              *number
	value              *float64
	least, usual, most float64
}

func (in *input) limits(s *submission, most brig.Limits) []limit {
	kib := func(size int64) float64 { return float64(size >> 10) }
	all := []limit{
		{"cpu_time_limit", in.CPU, &s.CPU, 0.001, 5, most.CPU.Seconds()},
		{"cpu_extra_time", in.ExtraCPU, &s.ExtraCPU, 0, 1, most.ExtraCPU.Seconds()},
		{"wall_time_limit", in.Wall, &s.Wall, 0.001, 10, most.Wall.Seconds()},
		{"memory_limit", in.Memory, &s.Memory, 2048, 128000, kib(most.MemoryBytes)},
		{"stack_limit", in.Stack, &s.Stack, 1, 64000, kib(most.StackBytes)},
		{"max_processes_and_or_threads", in.Processes, &s.Processes, 1, 60, float64(most.Processes)},
		{"max_file_size", in.FileSize, &s.FileSize, 1, 1024, kib(min(maxOutput, most.OutputBytes, most.KeepBytes, most.FileBytes))},
		{"number_of_runs", in.Runs, &s.Runs, 1, 1, 20},
	}
	for i := range all {
		all[i].usual = min(all[i].usual, all[i].most)
	}
	return all
}

// check turns an input into a submission, or else says all that is wrong with it.
func (a *API) check(in *input, encoded bool, offer *brig.Info) (*submission, complaints) {
	wrong := complaints{}
	s := &submission{
		CompilerOptions: in.CompilerOptions, Arguments: in.Arguments, Callback: strings.TrimSpace(in.Callback),
		MergeStderr: bool(in.MergeStderr), Network: bool(in.Network),
	}
	content := func(field string, text *string, encoded bool) []byte {
		data, err := contentOf(text, encoded)
		if err != nil {
			wrong.add(field, "is not base64")
		}
		return data
	}
	s.Source, s.Stdin = content("source_code", in.Source, encoded), content("stdin", in.Stdin, encoded)
	s.Expected, s.Archive = content("expected_output", in.Expected, encoded), content("additional_files", in.Archive, true)
	for _, l := range in.limits(s, offer.Ceilings) {
		if *l.value = l.usual; l.asked != nil {
			if *l.value = float64(*l.asked); !(*l.value >= l.least && *l.value <= l.most) {
				wrong.add(l.name, "must be a number from %s to %s", decimal(l.least), decimal(l.most))
			}
		}
	}
	for name, asked := range map[string]flag{perProcessTime: in.PerProcessTime, perProcessMemory: in.PerProcessMemory} {
		if asked {
			wrong.add(name, "cannot be enabled, since limits hold for all of a program's processes together: leave it out")
		}
	}
	if s.Network && a.settings.Network == "" {
		wrong.add("enable_network", "is not allowed: the operator can name a network under [judge0]")
	}
	if err := a.checkCallback(s.Callback); err != nil {
		wrong.add("callback_url", "%v", err)
	}
	if id := float64(in.Language); id >= 1 && id < 1e6 && id == math.Trunc(id) {
		s.LanguageID, s.Language = int(id), a.ids[int(id)]
	}
	if slices.Contains(offer.Languages, s.Language) {
		a.checkProgram(s, wrong)
	} else {
		wrong.add("language_id", "language with id %d doesn't exist here: %s/languages lists those that do", s.LanguageID, base)
	}
	if len(wrong) > 0 {
		return nil, wrong
	}
	return s, nil
}

// contentOf returns nil only for a field that is absent.
func contentOf(text *string, encoded bool) ([]byte, error) {
	switch {
	case text == nil:
		return nil, nil
	case !encoded:
		return []byte(*text), nil
	}
	return base64.RawStdEncoding.DecodeString(strings.TrimRight(*text, "=\r\n "))
}

func (a *API) checkCallback(address string) error {
	if address == "" {
		return nil
	}
	if a.callbacks == nil {
		return errors.New("is not allowed: the operator can list its host in callbacks, under [judge0]")
	}
	u, err := url.Parse(address)
	if err != nil || len(address) > 4096 {
		return errors.New("is not a URL")
	}
	if err := a.callbacks.Check(u); err != nil {
		return fmt.Errorf("%w: the operator lists hosts in callbacks, under [judge0]", err)
	}
	return nil
}

func (a *API) checkProgram(s *submission, wrong complaints) {
	project := s.LanguageID == multiFile
	if blank := len(bytes.TrimSpace(s.Source)) == 0; project && !blank {
		wrong.add("source_code", "must be blank for a multi-file program")
	} else if !project && blank && wrong["source_code"] == nil {
		wrong.add("source_code", "can't be blank")
	}
	for field, line := range map[string]string{"compiler_options": s.CompilerOptions, "command_line_arguments": s.Arguments} {
		switch list, err := words(line); {
		case err != nil:
			wrong.add(field, "%v", err)
		case len(list) > 0 && project:
			wrong.add(field, "does not apply to a multi-file program: write it in the script")
		case len(list) > 0 && field == "compiler_options" && !slices.Contains(optionLanguages, s.Language):
			wrong.add(field, "can be set only for C, C++, Java and Rust")
		}
	}
	files, err := unzip(s.Archive)
	if err == nil {
		err = brig.Request{Argv: []string{"true"}, Files: files}.Validate()
	}
	switch l, unknown := a.languages.Lookup(s.Language); {
	case err != nil:
		wrong.add("additional_files", "%s", explain(err))
	case project && script(files, "run") == "":
		wrong.add("additional_files", "must be a zip file with a script named run at its top, and not inside a folder")
	case !project && unknown == nil && slices.ContainsFunc(files, func(f brig.File) bool { return path.Clean(f.Path) == l.File }):
		wrong.add("additional_files", "holds %s, which is the name of source_code here: rename it", l.File)
	}
}

func decimal(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }

// words splits a line as a shell does, at spaces outside quotes. It expands nothing.
func words(line string) (list []string, err error) {
	if len(line) > 4096 || strings.ContainsRune(line, 0) {
		return nil, errors.New("must be at most 4096 bytes, with no NUL")
	}
	var word strings.Builder
	var quote rune
	begun, escaped := false, false
	for _, r := range line {
		switch {
		case escaped:
			if escaped = false; quote == '"' && !strings.ContainsRune("\"\\$`", r) {
				word.WriteByte('\\')
			}
			word.WriteRune(r)
		case r == '\\' && quote != '\'':
			escaped = true
		case r == quote:
			quote = 0
		case quote == 0 && (r == '"' || r == '\''):
			quote = r
		case quote == 0 && strings.ContainsRune(" \t\r\n", r):
			if begun {
				list = append(list, word.String())
			}
			word.Reset()
			begun = false
			continue
		default:
			word.WriteRune(r)
		}
		begun = true
	}
	if quote != 0 || escaped {
		return nil, errors.New("ends inside a quotation, or with a backslash")
	}
	if begun {
		list = append(list, word.String())
	}
	return list, nil
}
