package problem

import (
	"errors"
	"fmt"
	"slices"

	"github.com/brig-sandbox/brig/internal/base/lazy"
)

// A Task says what a submission is, and how it is run. The zero Task is a program that reads stdin and writes stdout.
type Task struct {
	// InputFile and OutputFile, in the solution's directory, stand in for stdin and stdout.
	InputFile  string `json:"input_file,omitempty"`
	OutputFile string `json:"output_file,omitempty"`
	// OutputOnly takes a submission's files as the outputs, and runs nothing of it. See Test.Output.
	OutputOnly bool `json:"output_only,omitempty"`

	// Drivers names, by language, the included file that starts the program in the solution's place, such as
	// grader.py. C and C++ need none: their included sources are always linked with the solution.
	Drivers map[string]string `json:"drivers,omitempty"`
	// Stems are the names, without an ending, by which included code knows the solution's files. With one, a
	// solution of one file is saved under it. With more, a submission must have a file for each.
	Stems []string `json:"stems,omitempty"`

	// Processes is how many copies of the solution talk to an interactor of the CMS convention, each from a sandbox
	// of its own. Zero stands for one. Of several, each gets its index as a last argument, and they share the CPU limit.
	Processes int `json:"processes,omitempty"`
	// FIFOs gives each the paths to read from and to write to as arguments, in place of stdin and stdout.
	FIFOs bool `json:"fifos,omitempty"`
	// TwoSteps runs the solution twice, with the arguments "0 PIPE" and "1 PIPE". The first reads the input and writes
	// to the pipe. The second reads the pipe and writes the output. They share the CPU limit.
	TwoSteps bool `json:"two_steps,omitempty"`

	// StaticValidator is given the submission's files in each test that is Static. Its convention is Kattis.
	StaticValidator *Program `json:"static_validator,omitempty"`
}

const maxProcesses = 16

// plainName is also its own glob, and is none of the names that the judge keeps for itself.
var plainName = lazy.Regexp(`^[\pL\pN_][\pL\pN_ .+-]{0,199}$`)

func (m *Manifest) validateTask() error {
	t := m.Task
	for _, name := range append([]string{t.InputFile, t.OutputFile}, t.Stems...) {
		if name != "" && !plainName().MatchString(name) || slices.Contains(t.Stems, "") {
			return fmt.Errorf("%.80q cannot name a file of the solution's: use letters, digits, dots, _ and -", name)
		}
	}
	for language, driver := range t.Drivers {
		if !slices.ContainsFunc(m.Include[language], func(f File) bool { return f.Path == driver }) {
			return fmt.Errorf("the driver %.80q is not among the files included for %.40s", driver, language)
		}
	}
	managed, files := m.Interactor != nil && m.Interactor.Convention == CMS, t.InputFile != "" || t.OutputFile != ""
	static := slices.ContainsFunc(m.Tests, func(t Test) bool { return t.Static })
	submitted := t.OutputOnly || slices.ContainsFunc(m.Tests, func(t Test) bool { return t.Output != "" })
	switch {
	case t.Processes < 0 || t.Processes > maxProcesses:
		return fmt.Errorf("a manager talks to %d processes, and the limit is %d", t.Processes, maxProcesses)
	case (t.Processes > 1 || t.FIFOs) && !managed:
		return errors.New("several processes, and FIFOs, need a manager: an interactor of the cms convention")
	case managed && (len(m.Checkers) > 0 || slices.ContainsFunc(m.Tests, func(t Test) bool { return t.Compare != nil })):
		return errors.New("a manager gives the verdict itself, and leaves nothing to check or compare")
	case m.Interactor != nil && (files || t.TwoSteps || submitted):
		return errors.New("a solution that talks to an interactor cannot also have named files, two steps or submitted outputs")
	case submitted && (m.Passes > 0 || static):
		return errors.New("a problem that takes outputs can have neither several passes nor a static validator")
	case static && (t.StaticValidator == nil || t.StaticValidator.Convention != Kattis):
		return errors.New("a test needs a static validator, and the problem has none")
	}
	return nil
}
