package builder

import (
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig/internal/builder/dockerfile"
)

// A stage is a FROM and the instructions up to the next.
type stage struct {
	from       dockerfile.Instruction
	name, base string
	steps      []dockerfile.Instruction
	built      *state
}

func named(stages []*stage, name string) *stage {
	for _, s := range stages {
		if s.name != "" && strings.EqualFold(s.name, name) {
			return s
		}
	}
	return nil
}

// A meaning is what the builder knows of an instruction.
type meaning struct {
	flags []string
	// check finds the mistakes that need no variable's value.
	check func(dockerfile.Instruction) error
	// do is nil where the instruction has no effect on a sandbox.
	do func(*step) error
}

// instructions is a function because a step may lead to another stage, and so back here.
func instructions() map[string]meaning {
	return map[string]meaning{
		"FROM":        {flags: []string{"platform"}},
		"ARG":         {check: checkWords, do: (*step).arg},
		"ENV":         {check: checkEnv, do: (*step).env},
		"WORKDIR":     {check: checkWords, do: (*step).workDir},
		"USER":        {check: checkWords, do: (*step).user},
		"SHELL":       {check: checkShell, do: (*step).shell},
		"RUN":         {flags: []string{"network"}, check: checkRun, do: (*step).run},
		"COPY":        {flags: []string{"from", "chown", "chmod", "link"}, check: checkCopy, do: (*step).copy},
		"ADD":         {flags: []string{"chown", "chmod", "link"}, check: checkCopy, do: (*step).copy},
		"HEALTHCHECK": {flags: []string{"interval", "timeout", "start-period", "start-interval", "retries"}},
		"LABEL":       {}, "EXPOSE": {}, "CMD": {}, "ENTRYPOINT": {}, "VOLUME": {}, "STOPSIGNAL": {},
	}
}

// plan reads the Dockerfile, and returns the stage to build.
func (b *build) plan() (*stage, error) {
	list, err := dockerfile.Parse(b.Dockerfile)
	if err != nil {
		return nil, err
	}
	unused := maps.Clone(b.Args)
	for _, in := range list {
		if err := b.add(in); err != nil {
			return nil, at(in, err)
		}
		if in.Name == "ARG" {
			for _, word := range in.Split(in.Text) {
				name, _, _ := strings.Cut(word, "=")
				delete(unused, name)
			}
		}
	}
	if len(b.stages) == 0 {
		return nil, errors.New("it has no FROM")
	}
	for _, name := range slices.Sorted(maps.Keys(unused)) {
		fmt.Fprintf(b.Progress, "warning: no ARG takes the build argument %q\n", name)
	}
	if b.Target == "" {
		return b.stages[len(b.stages)-1], nil
	}
	if target := named(b.stages, b.Target); target != nil {
		return target, nil
	}
	var names []string
	for _, s := range b.stages {
		if s.name != "" {
			names = append(names, s.name)
		}
	}
	return nil, fmt.Errorf("no stage is named %q; the names are %q", b.Target, names)
}

func (b *build) add(in dockerfile.Instruction) error {
	switch err := check(in); {
	case err != nil:
		return err
	case in.Name == "FROM":
		return b.addStage(in)
	case len(b.stages) > 0:
		last := b.stages[len(b.stages)-1]
		last.steps = append(last.steps, in)
		return nil
	case in.Name == "ARG":
		return b.outside(in).arg()
	}
	return fmt.Errorf("%s needs a FROM before it", in.Name)
}

// outside returns a step that sees only the global arguments.
func (b *build) outside(in dockerfile.Instruction) *step {
	return &step{build: b, state: &state{args: b.globals}, in: in}
}

func check(in dockerfile.Instruction) error {
	m, known := instructions()[in.Name]
	if !known {
		return fmt.Errorf("brig has no instruction %.40q; it has %s", in.Name, strings.Join(slices.Sorted(maps.Keys(instructions())), ", "))
	}
	for i, flag := range in.Flags {
		switch {
		case !slices.Contains(m.flags, flag.Name) && len(m.flags) == 0:
			return fmt.Errorf("%s takes no flags, and has --%s", in.Name, flag.Name)
		case !slices.Contains(m.flags, flag.Name):
			return fmt.Errorf("brig's %s has no --%s, only --%s", in.Name, flag.Name, strings.Join(m.flags, ", --"))
		case flag.Value == "" && flag.Name != "link":
			return fmt.Errorf("--%s needs a value, as in --%[1]s=VALUE", flag.Name)
		case slices.ContainsFunc(in.Flags[:i], func(f dockerfile.Flag) bool { return f.Name == flag.Name }):
			return fmt.Errorf("--%s is given twice", flag.Name)
		}
		if _, err := in.Expand(flag.Value, anyValue); err != nil {
			return err
		}
	}
	if in.Text == "" {
		return fmt.Errorf("%s has nothing after it", in.Name)
	}
	if m.check == nil {
		return nil
	}
	return m.check(in)
}

func anyValue(string) (string, bool) { return "0", true }

func checkWords(in dockerfile.Instruction) error {
	_, err := in.Expand(in.Text, anyValue)
	return err
}

func (b *build) addStage(in dockerfile.Instruction) (err error) {
	s, words, outside := &stage{from: in}, in.Split(in.Text), b.outside(in)
	if len(words) == 3 && strings.EqualFold(words[1], "AS") {
		s.name = words[2]
	} else if len(words) != 1 {
		return errors.New("write FROM IMAGE, or FROM IMAGE AS NAME")
	}
	if named(b.stages, s.name) != nil {
		return fmt.Errorf("an earlier stage is named %q too", s.name)
	}
	if s.base, err = outside.expand(words[0]); err != nil {
		return err
	}
	if s.base == "" {
		return fmt.Errorf("%s is empty: give it a value with an ARG before the first FROM", words[0])
	}
	platform, err := outside.flag("platform")
	if ours := "linux/" + runtime.GOARCH; platform != "" && !strings.HasPrefix(platform+"/", ours+"/") {
		return fmt.Errorf("this machine builds only for %s, and not for %s", ours, platform)
	}
	b.stages = append(b.stages, s)
	return err
}
