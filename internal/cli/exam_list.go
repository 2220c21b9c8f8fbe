package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/exam"
	"github.com/brig-sandbox/brig/internal/api/remote"
	"github.com/brig-sandbox/brig/internal/api/server"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/cli/terminal"
	"github.com/brig-sandbox/brig/internal/config"
)

// configuredExams returns the shipped exams, and those that [exams] adds.
func configuredExams(f *config.File) (exams []*exam.Exam, err error) {
	for _, name := range exam.Names() {
		exams = append(exams, exam.Named(name))
	}
	for _, path := range f.Exams.Simulators {
		e, err := exam.Load(f.Resolve(path))
		if err != nil {
			return nil, fault.Refuse(brig.ErrInvalidRequest, "%s: exams.simulators: %w", f.Path, err)
		}
		if slices.ContainsFunc(exams, func(other *exam.Exam) bool { return other.Name() == e.Name() }) {
			return nil, fault.Refuse(brig.ErrInvalidRequest, "%s: two of exams.simulators are named %s: rename a file", f.Path, e.Name())
		}
		exams = append(exams, e)
	}
	return exams, nil
}

func isSimulatorPath(name string) bool { return strings.EqualFold(filepath.Ext(name), ".wasm") }

func (a *app) localExams() ([]*exam.Exam, error) {
	s, err := a.settings()
	if err != nil {
		return nil, err
	}
	return configuredExams(s.File)
}

func (a *app) findExam(where *runnerFlags, name string) (*exam.Exam, error) {
	if isSimulatorPath(name) {
		return exam.Load(name)
	}
	if where.daemon() != "" {
		return exam.Named(name), nil
	}
	exams, err := a.localExams()
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(exams, func(e *exam.Exam) bool { return e.Name() == name }); i >= 0 {
		return exams[i], nil
	}
	return nil, noSuchExam(name, server.ListExams(exams))
}

func noSuchExam(name string, list server.ExamList) error {
	var names []string
	for _, e := range list.Exams {
		names = append(names, e.Name)
	}
	return fault.Hint(fault.Refuse(brig.ErrNotFound, "there is no exam %.80q", name), "name one of %s, or a simulator's .wasm file", strings.Join(names, ", "))
}

// describeExams lists the exams, or prints the task of the one that args names.
func (a *app) describeExams(ctx context.Context, where *runnerFlags, args []string) error {
	list, err := a.listExams(ctx, where, args)
	switch {
	case err != nil:
		return err
	case len(args) == 0 && a.json:
		return printJSON(list)
	case len(args) == 0:
		for _, e := range list.Exams {
			headline, _, _ := strings.Cut(e.Task, "\n")
			fmt.Printf("%-17s %s\n", oneCell(e.Name), oneCell(headline))
		}
		return nil
	}
	i := slices.IndexFunc(list.Exams, func(e server.ExamInfo) bool { return e.Name == args[0] || isSimulatorPath(args[0]) })
	switch {
	case i < 0:
		return noSuchExam(args[0], list)
	case a.json:
		return printJSON(list.Exams[i])
	case list.Exams[i].Task == "":
		return fault.Refuse(brig.ErrNotFound, "the exam has no task: write it in %s.txt, beside the simulator", list.Exams[i].Name)
	}
	_, err = fmt.Println(terminal.Printable(strings.TrimSpace(list.Exams[i].Task)))
	return err
}

func (a *app) listExams(ctx context.Context, where *runnerFlags, args []string) (list server.ExamList, err error) {
	if len(args) == 1 && isSimulatorPath(args[0]) {
		e, err := exam.Load(args[0])
		if err != nil {
			return list, err
		}
		return server.ListExams([]*exam.Exam{e}), nil
	}
	if where.daemon() == "" {
		exams, err := a.localExams()
		return server.ListExams(exams), err
	}
	link, err := remote.Dial(remote.Config{URL: where.daemon(), Token: os.Getenv("BRIG_TOKEN")})
	if err != nil {
		return list, err
	}
	defer link.Close()
	err = remote.JSON(ctx, link, remote.Call{Method: "GET", Path: "/v1/exams"}, &list)
	return list, err
}
