package judge0

import (
	"encoding/base64"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// A view is how a request wants submissions shown.
type view struct {
	fields  []string
	encoded bool
}

func defaultFields() []string {
	return []string{"stdout", "time", "memory", "stderr", "token", "compile_output", "message", "status"}
}

func viewIn(query url.Values) (view, error) {
	w := view{strings.FieldsFunc(query.Get("fields"), func(r rune) bool { return r == ',' || r == ' ' }), isSet(query, "base64_encoded")}
	if len(w.fields) == 0 {
		w.fields = defaultFields()
	}
	all := everything(ref{}, &submission{}, &verdict{})
	for _, name := range w.fields {
		if _, known := all[name]; !known && name != "*" {
			return w, invalid("invalid fields: [%.80s]", name)
		}
	}
	return w, nil
}

func isSet(query url.Values, name string) bool { return strings.EqualFold(query.Get(name), "true") }

// needsInput is false for what clients poll for, which spares them the reading of the source and its files.
func (w view) needsInput() bool {
	results := everything(ref{}, nil, &verdict{})
	return slices.ContainsFunc(w.fields, func(name string) bool { _, known := results[name]; return !known })
}

// content is shown as text or in base64, as the view asks.
type content []byte

var errNotText = invalid("some attributes for this submission cannot be converted to UTF-8, use base64_encoded=true query parameter")

func (w view) of(r ref, s *submission, v *verdict) (map[string]any, error) {
	shown := everything(r, s, v)
	for name, value := range shown {
		switch data, isContent := value.(content); {
		case !slices.Contains(w.fields, name) && !slices.Contains(w.fields, "*"):
			delete(shown, name)
		case !isContent:
		case data == nil:
			shown[name] = nil
		case w.encoded || name == "additional_files":
			shown[name] = base64.StdEncoding.EncodeToString(data)
		case utf8.Valid(data):
			shown[name] = string(data)
		default:
			return nil, errNotText
		}
	}
	return shown, nil
}

// everything returns each field, or without s those of the verdict. The SDK fails on any that Judge0 1.13 lacks.
func everything(r ref, s *submission, v *verdict) map[string]any {
	output := func(data []byte) content {
		if len(data) == 0 {
			return nil
		}
		return data
	}
	all := map[string]any{
		"token": r.token, "status": v.Status.described(), "status_id": int(v.Status), "message": output([]byte(v.Message)),
		"stdout": output(v.Stdout), "stderr": output(v.Stderr), "compile_output": output(v.CompileOutput),
		"finished_at": moment(v.Finished), "exit_signal": orNull(v.Signal),
		"time": nil, "wall_time": nil, "memory": nil, "exit_code": nil,
	}
	if u := v.Usage; u != nil {
		all["time"], all["wall_time"] = fraction(u.CPU.Round(time.Millisecond).Seconds()), fraction(u.Wall.Round(time.Millisecond).Seconds())
		all["memory"], all["exit_code"] = u.MemoryBytes>>10, v.ExitCode
	}
	if s == nil {
		return all
	}
	for name, value := range map[string]any{
		"language_id": s.LanguageID, "language": named(s.LanguageID, s.Language),
		"source_code": content(s.Source), "stdin": content(s.Stdin), "expected_output": content(s.Expected), "additional_files": content(s.Archive),
		"compiler_options": orNull(s.CompilerOptions), "command_line_arguments": orNull(s.Arguments), "callback_url": orNull(s.Callback),
		"cpu_time_limit": fraction(s.CPU), "cpu_extra_time": fraction(s.ExtraCPU), "wall_time_limit": fraction(s.Wall),
		"memory_limit": int64(s.Memory), "stack_limit": int64(s.Stack), "max_processes_and_or_threads": int64(s.Processes),
		"max_file_size": int64(s.FileSize), "number_of_runs": int64(s.Runs),
		"redirect_stderr_to_stdout": s.MergeStderr, "enable_network": s.Network, perProcessTime: false, perProcessMemory: false,
		"created_at": moment(s.Created),
	} {
		all[name] = value
	}
	return all
}

func orNull[T comparable](value T) any {
	if value == *new(T) {
		return nil
	}
	return value
}

func moment(t time.Time) any {
	if t.IsZero() {
		return nil
	}
	return t.UTC().Format("2006-01-02T15:04:05.000Z")
}

// fraction writes seconds as Judge0 does: in a string, with a decimal point.
func fraction(seconds float64) string {
	text := strings.TrimRight(strconv.FormatFloat(seconds, 'f', 6, 64), "0")
	if strings.HasSuffix(text, ".") {
		return text + "0"
	}
	return text
}
