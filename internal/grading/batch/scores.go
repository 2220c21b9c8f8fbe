package batch

import "github.com/brig-sandbox/brig/judge"

// A sample is a judgement, or else zero.
type sample struct {
	task    string
	verdict judge.Verdict
}

// Scores count the judgements of each task. The zero value is empty.
type Scores struct {
	// Samples counts all of them, and JudgeErrors those that were JE, which count as failures.
	Samples, JudgeErrors int
	tasks                map[string]score
}

type score struct{ samples, passed int }

func (s *Scores) add(one sample) {
	if s == nil || one.verdict == "" {
		return
	}
	if s.tasks == nil {
		s.tasks = map[string]score{}
	}
	task := s.tasks[one.task]
	if one.verdict == judge.Accepted {
		task.passed++
	}
	if one.verdict == judge.JudgeError {
		s.JudgeErrors++
	}
	task.samples++
	s.tasks[one.task], s.Samples = task, s.Samples+1
}

// Tasks returns how many tasks there are, and the fewest samples that any has.
func (s *Scores) Tasks() (tasks, fewest int) {
	fewest = s.Samples
	for _, task := range s.tasks {
		fewest = min(fewest, task.samples)
	}
	return len(s.tasks), fewest
}

// PassAt is the chance that k of a task's samples, drawn without replacement, hold one that passed: the mean over
// the tasks. No task may have fewer than k.
func (s *Scores) PassAt(k int) (mean float64) {
	for _, task := range s.tasks {
		allFail := 1.0
		for drawn := range k {
			allFail *= float64(max(0, task.samples-task.passed-drawn)) / float64(task.samples-drawn)
		}
		mean += (1 - allFail) / float64(len(s.tasks))
	}
	return mean
}
