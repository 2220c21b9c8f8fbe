package problem

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// count returns how many tests there are, and the subtasks of gen/GEN.
func (c *cmsTask) count() (tests int, subtasks []Group, err error) {
	stated := c.ScoreType != "" && !c.Parameters.IsZero() && c.Inputs != nil
	if !stated && (c.ScoreType != "" || !c.Parameters.IsZero()) {
		return 0, nil, c.errorf("score_type", "score_type, score_type_parameters and n_input go together: CMS ignores one without the others")
	}
	if gen, ok := c.tree.find("gen/GEN"); ok && !stated {
		if tests, subtasks, err = c.readGEN(gen); err != nil {
			return 0, nil, err
		}
		if c.Inputs != nil && *c.Inputs != tests {
			return 0, nil, c.errorf("n_input", "n_input is %d, and %s has %d tests", *c.Inputs, gen.name, tests)
		}
	} else if c.Inputs != nil {
		tests = *c.Inputs
	}
	if tests < 1 || tests > maxEntries {
		return 0, nil, c.errorf("n_input", "the task needs n_input or gen/GEN, with from 1 to %d tests", maxEntries)
	}
	return tests, subtasks, nil
}

// readGEN reads the file in which a line is a test, and a comment may copy a test or begin a subtask.
func (c *cmsTask) readGEN(gen entry) (tests int, subtasks []Group, _ error) {
	text, err := c.settingsText(gen)
	if err != nil {
		return 0, nil, err
	}
	number, begun := 0, 0
	empty := func() bool { return len(subtasks) > 0 && len(subtasks[len(subtasks)-1].Tests) == 0 }
	for line := range strings.Lines(string(text)) {
		number++
		command, comment, _ := strings.Cut(line, "#")
		command, comment = strings.TrimSpace(command), strings.TrimSpace(comment)
		value, begins := strings.CutPrefix(comment, "ST:")
		copies := strings.HasPrefix(comment, "COPY:")
		points, err := strconv.ParseFloat(strings.TrimSpace(value), 64)
		switch {
		case command != "" && (begins || copies):
			return 0, nil, fmt.Errorf("%s:%d: put #ST: and #COPY: on lines of their own", gen.name, number)
		case begins && (err != nil || !isAmount(points)):
			return 0, nil, fmt.Errorf("%s:%d: write a subtask's points as in #ST: 30", gen.name, number)
		case begins && tests > 0 && subtasks == nil:
			return 0, nil, fmt.Errorf("%s:%d: the tests above are in no subtask: put #ST: 0 before them", gen.name, number)
		case begins && empty():
			return 0, nil, fmt.Errorf("%s:%d: the subtask has no tests", gen.name, begun)
		case begins:
			subtasks, begun = append(subtasks, Group{Name: fmt.Sprint(len(subtasks) + 1), Aggregate: Min, Points: points}), number
		case command != "" || copies:
			if last := len(subtasks) - 1; last >= 0 {
				subtasks[last].Tests = append(subtasks[last].Tests, tests)
			}
			tests++
		}
	}
	if empty() {
		return 0, nil, fmt.Errorf("%s:%d: the subtask has no tests", gen.name, begun)
	}
	return tests, subtasks, nil
}

const parametersKey = "score_type_parameters"

func (c *cmsTask) scoring(subtasks []Group) error {
	c.Scoring = &Scoring{Root: Group{Aggregate: Total, Groups: subtasks}}
	if how, ok := map[string]Aggregation{"GroupMin": Min, "GroupMul": Mul, "GroupThreshold": Threshold}[c.ScoreType]; ok {
		return c.groups(how)
	}
	each := 100 / float64(len(c.Tests))
	switch {
	case subtasks != nil:
		return nil
	case c.ScoreType == "Sum":
		if c.Parameters.Decode(&each) != nil || !isAmount(each) {
			return c.errorf(parametersKey, "Sum takes one number: the points for each test")
		}
	case c.ScoreType != "":
		return c.errorf("score_type", "unknown score_type %.40q: use Sum, GroupMin, GroupMul or GroupThreshold", c.ScoreType)
	case c.Total != nil:
		if each = *c.Total / float64(len(c.Tests)); !isAmount(each) {
			return c.errorf("total_value", "total_value is a number, 0 or more")
		}
	}
	c.Scoring.Root.Tests = c.everyTest()
	for i := range c.Tests {
		c.Tests[i].Worth.Points = each
	}
	return nil
}

// groups reads a list in which each is [POINTS, TESTS], with a threshold after them where the score type has one.
func (c *cmsTask) groups(how Aggregation) error {
	if c.Parameters.Kind != yaml.SequenceNode || len(c.Parameters.Content) == 0 {
		return c.errorf(parametersKey, "%s takes a list such as [[30, 4], [70, 6]]", c.ScoreType)
	}
	next := 0
	for n, node := range c.Parameters.Content {
		fail := func(err error) error { return fmt.Errorf("%s:%d: subtask %d: %w", c.file, node.Line, n+1, err) }
		var stated struct {
			Points    *float64 `yaml:"max_score"`
			Testcases yaml.Node
			Threshold float64
		}
		var err error
		if parts := node.Content; node.Kind == yaml.SequenceNode && len(parts) >= 2 {
			stated.Testcases, err = *parts[1], parts[0].Decode(&stated.Points)
			if how == Threshold && len(parts) > 2 {
				err = cmp.Or(err, parts[2].Decode(&stated.Threshold))
			}
		} else {
			err = node.Decode(&stated)
		}
		if err != nil || stated.Points == nil || !isAmount(*stated.Points) || how == Threshold && !(stated.Threshold > 0) {
			return fail(errors.New("write [POINTS, TESTS], and for GroupThreshold [POINTS, TESTS, THRESHOLD]"))
		}
		g := Group{Name: fmt.Sprint(n + 1), Aggregate: how, Points: *stated.Points, Threshold: stated.Threshold}
		if g.Tests, err = c.members(stated.Testcases, &next); err != nil {
			return fail(err)
		}
		c.Scoring.Root.Groups = append(c.Scoring.Root.Groups, g)
	}
	return nil
}

// members reads a count of the tests from next on, a regular expression that their names begin with, or their names.
func (c *cmsTask) members(node yaml.Node, next *int) (tests []int, _ error) {
	if err := c.spend(len(c.Tests) * (yamlCost + len(node.Value)) * (1 + len(node.Content))); err != nil {
		return nil, err
	}
	var count int
	switch node.Tag {
	case "!!int":
		if node.Decode(&count) != nil || count < 1 || count > len(c.Tests)-*next {
			return nil, fmt.Errorf("it takes %s tests, and %d are left", node.Value, len(c.Tests)-*next)
		}
		*next += count
		return c.everyTest()[*next-count : *next], nil
	case "!!str":
		like, err := regexp.Compile("^(?:" + node.Value + ")")
		if err != nil {
			return nil, err
		}
		tests = slices.DeleteFunc(c.everyTest(), func(i int) bool { return !like.MatchString(c.Tests[i].Name) })
	default:
		for _, name := range node.Content {
			i := slices.IndexFunc(c.Tests, func(t Test) bool { return t.Name == name.Value })
			if tests = append(tests, i); i < 0 {
				return nil, fmt.Errorf("no test is named %.40q: they are 000, 001 and so on", name.Value)
			}
		}
		slices.Sort(tests)
	}
	if len(tests) == 0 {
		return nil, errors.New("it has no tests: they are named 000, 001 and so on")
	}
	return slices.Compact(tests), nil
}
