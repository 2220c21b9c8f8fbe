package problem

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/brig-sandbox/brig/internal/base/lazy"
	"github.com/brig-sandbox/brig/internal/grading/compare"
)

const cmsName = "task.yaml"

// A cmsTask is a task.yaml, in the format that CMS calls italy_yaml. Some keys have an older name too.
type cmsTask struct {
	*loader `yaml:"-"`
	file    string
	lines   map[string]int

	Name        string
	ShortName   string      `yaml:"nome_breve"`
	TimeLimit   timeLimit   `yaml:"time_limit"`
	Timeout     timeLimit   `yaml:"timeout"`
	MemoryLimit memoryLimit `yaml:"memory_limit"`
	MemLimit    memoryLimit `yaml:"memlimit"`
	Inputs      *int        `yaml:"n_input"`
	// InFile and OutFile are nodes because an absent key and an empty one differ.
	InFile, OutFile yaml.Node
	OutputOnly      bool   `yaml:"output_only"`
	OnlyOutputs     string `yaml:"output_only_testcases"`
	OptionalOutputs string `yaml:"output_optional_testcases"`
	Processes       int    `yaml:"num_processes"`
	UserIO          string `yaml:"user_io"`

	Total      *float64             `yaml:"total_value"`
	ScoreType  string               `yaml:"score_type"`
	Parameters yaml.Node            `yaml:"score_type_parameters"`
	Other      map[string]yaml.Node `yaml:",inline"`
}

// cmsContestKeys are for running a contest, and for people.
var cmsContestKeys = lazy.Regexp(`^(title|nome|version|primary_language|public_testcases|risultati|feedback_level|score_mode|score_precision|` +
	`token_\w+|max_\w+_number|min_\w+_interval|difficulty|syllabuslevel)$`)

// UnmarshalYAML also notes each key's line.
func (c *cmsTask) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind != yaml.MappingNode {
		return fmt.Errorf("line %d: write keys and values, as in time_limit: 2", node.Line)
	}
	for pair := range slices.Chunk(node.Content, 2) {
		c.lines[pair[0].Value] = pair[0].Line
	}
	type keys cmsTask
	return node.Decode((*keys)(c))
}

func (c *cmsTask) errorf(key, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %s", c.file, max(1, c.lines[key]), fmt.Sprintf(format, args...))
}

// cms reads a task of the Contest Management System.
func (l *loader) cms(s Settings) error {
	description, _ := l.tree.find(cmsName)
	c := &cmsTask{loader: l, file: description.name, lines: map[string]int{}}
	if err := l.readYAML(description, c); err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(c.Other)) {
		if !cmsContestKeys().MatchString(key) {
			return c.errorf(key, "unknown key %.40q: CMS's manual lists the keys", key)
		}
	}
	if c.Name = cmp.Or(c.Name, c.ShortName); c.Name == "" {
		return c.errorf("name", "the task has no name, as one of CMS's has: add it, or move the file out of the problem")
	}
	l.Limits.CPU = cmp.Or(l.Limits.CPU, c.TimeLimit.Duration, c.Timeout.Duration)
	l.Limits.MemoryBytes = cmp.Or(l.Limits.MemoryBytes, c.MemoryLimit.bytes, c.MemLimit.bytes)
	if (l.Limits.CPU == 0 || l.Limits.MemoryBytes == 0) && !c.OutputOnly {
		l.Notes = append(l.Notes, c.file+" lacks time_limit or memory_limit: CMS would set none, and brig sets its default")
	}
	for _, step := range []func(Settings) error{c.kind, c.tests, c.solutions} {
		if err := step(s); err != nil {
			return err
		}
	}
	return l.refuseStrays(s, func(name string, r *role) bool {
		dir, _, nested := strings.Cut(strings.ToLower(name), "/")
		if dir == "check" || dir == "cor" {
			return len(l.judges()) > 0 || l.choseJudge(s) || !r.source || roleOf(path.Base(name)) == nil
		}
		return nested && dir != "input" && dir != "output"
	})
}

// kind tells the type of task from the programs that it has, as CMS does.
func (c *cmsTask) kind(s Settings) (err error) {
	if c.Task.OutputOnly = c.OutputOnly; !c.OutputOnly && c.Interactor == nil {
		if c.Interactor, err = c.executable(s, "check/manager", "cor/manager"); err != nil {
			return err
		}
	}
	if c.Interactor == nil && !c.choseJudge(s) {
		checker, err := c.executable(s, "check/checker", "cor/correttore")
		if err != nil {
			return err
		} else if checker != nil {
			c.Checkers = []Program{*checker}
		}
	}
	if c.OutputOnly {
		return nil
	}
	driver := "grader"
	if c.Interactor != nil {
		driver = "stub"
	}
	files, headers := tree{}, tree{}
	for name, e := range c.tree.under("sol") {
		if stem(name) == driver && languageOf(name) != "" {
			files[name] = e
		} else if !strings.Contains(name, "/") && (isHeader(name) || strings.HasSuffix(name, "lib.pas")) {
			headers[name] = e
		}
	}
	driven := len(files) > 0
	if driven {
		maps.Copy(files, headers)
		if c.Task.Stems = []string{c.Name}; !plainName().MatchString(c.Name) {
			return c.errorf("name", "the name %.40q cannot be that of the solution's file: use letters, digits and _", c.Name)
		}
	}
	if err := c.addBeside(files, isDriver); err != nil {
		return err
	}
	switch {
	case c.Interactor == nil && (c.Processes != 0 || c.UserIO != ""):
		return c.errorf("num_processes", "num_processes and user_io are for a task with check/manager, and this has none")
	case c.Interactor == nil:
		c.Task.InputFile, c.Task.OutputFile = fileOr(c.InFile, "input.txt"), fileOr(c.OutFile, "output.txt")
	case c.UserIO != "" && c.UserIO != "std_io" && c.UserIO != "fifo_io":
		return c.errorf("user_io", "user_io is %.40q: use std_io or fifo_io", c.UserIO)
	default:
		c.Task.Processes, c.Task.FIFOs = c.Processes, c.UserIO == "fifo_io" || c.UserIO == "" && driven
	}
	return nil
}

func fileOr(node yaml.Node, usual string) string {
	if node.IsZero() {
		return usual
	} else if node.Tag == "!!null" {
		return ""
	}
	return node.Value
}

// executable adds the first of the programs that the task has, or returns nil. Its source is preferred to
// its binary, which may be for another machine.
func (c *cmsTask) executable(s Settings, names ...string) (*Program, error) {
	for _, name := range names {
		var sources []string
		for _, file := range c.tree.names() {
			if strings.EqualFold(stem(file), name) && languageOf(file) != "" {
				sources = append(sources, file)
			}
		}
		binary, compiled := c.tree.find(name)
		switch {
		case len(sources) == 1:
			return c.program(sources[0], c.tree.withHeaders(sources[0]), cmp.Or(s.Convention, CMS))
		case compiled:
			return c.program(name, tree{"run": binary}, cmp.Or(s.Convention, CMS))
		case len(sources) > 1:
			return nil, fmt.Errorf("each of %s could be %s: leave one", some(sources), name)
		}
	}
	return nil, nil
}

func (c *cmsTask) tests(s Settings) error {
	rules, err := s.rules()
	if err != nil {
		return err
	}
	if rules == nil && len(c.judges()) == 0 {
		rules = &compare.Rules{Unit: compare.Words}
	}
	count, subtasks, err := c.count()
	if err != nil {
		return err
	}
	for i := range count {
		test := Test{Name: fmt.Sprintf("%03d", i), Compare: rules}
		if c.OutputOnly {
			test.Output = outputName(test)
		}
		for _, part := range []struct {
			dir     string
			content *Sum
		}{{"input", &test.Input}, {"output", &test.Answer}} {
			name := fmt.Sprintf("%s/%[1]s%d.txt", part.dir, i)
			file, ok := c.tree.find(name)
			if !ok && (part.dir == "input" || c.Interactor == nil) {
				return c.errorf("n_input", "the task has %d tests and lacks %s: brig runs no generator of CMS's, so make the tests first, as cmsMake or task-maker does", count, name)
			} else if !ok {
				file = literal(name, nil)
			}
			if *part.content, err = c.add(file, s.packageCleaner()); err != nil {
				return err
			}
		}
		c.Tests = append(c.Tests, test)
	}
	if err := c.mixInOutputs(); err != nil {
		return err
	}
	return c.scoring(subtasks)
}

func outputName(t Test) string { return "output_" + t.Name + ".txt" }

// mixInOutputs is for CMS's BatchAndOutput, in which some tests may or must be answered by a file.
func (c *cmsTask) mixInOutputs() error {
	if c.OnlyOutputs+c.OptionalOutputs == "" || c.OutputOnly || c.Interactor != nil {
		return nil
	}
	for i := range c.Tests {
		c.Tests[i].CheckerArgs = []string{"batch"}
	}
	for _, list := range []struct{ key, numbers string }{{"output_optional_testcases", c.OptionalOutputs}, {"output_only_testcases", c.OnlyOutputs}} {
		for number := range strings.FieldsSeq(strings.ReplaceAll(list.numbers, ",", " ")) {
			i, err := strconv.Atoi(number)
			if err != nil || i < 0 || i >= len(c.Tests) {
				return c.errorf(list.key, "there is no test %.40q: list numbers from 0 to %d", number, len(c.Tests)-1)
			}
			t := &c.Tests[i]
			if t.Output, t.OnlyOutput = outputName(*t), list.key == "output_only_testcases"; t.OnlyOutput {
				t.CheckerArgs = []string{"outputonly"}
			}
		}
	}
	return nil
}

// solutions adds the official one. The format expects nothing of the others.
func (c *cmsTask) solutions(Settings) error {
	sol := c.tree.under("sol")
	for _, name := range sol.names() {
		if (stem(name) == "solution" || stem(name) == "soluzione") && languageOf(name) != "" && !c.OutputOnly {
			expect := Expectation{Verdicts: []string{"AC"}}
			if c.ScoreType == "GroupThreshold" { // where an outcome is a cost, and passes below 1
				expect.Verdicts = append(expect.Verdicts, "PC")
			}
			c.addSolution(Solution{Name: "sol/" + name, Expect: []Expectation{expect}}, sol.part(name))
		}
	}
	return nil
}
