package server

import (
	"slices"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/exam"
	"github.com/brig-sandbox/brig/internal/api/wire"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/strictjson"
)

// HandleExams adds the routes that list and run the exams.
func (s *Server) HandleExams(exams []*exam.Exam) {
	s.Handle(Route{
		Method: "GET", Path: "/v1/exams", ID: "listExams", Summary: "List the exams, each with its task.",
		Out: ExamList{}, Handler: func(*Call) (any, error) { return ListExams(exams), nil },
	})
	s.Handle(Route{
		Method: "POST", Path: "/v1/exams/{name}/runs", ID: "runExam",
		Summary: "Examine a controller. With Accept: text/event-stream, the reply is one result or error event.",
		In:      exam.Submission{}, Out: OneOf{exam.Result{}, Media(wire.Events)},
		Handler: func(c *Call) (any, error) { return s.runExam(c, exams) },
	})
}

// An ExamList is the reply to GET /v1/exams.
type ExamList struct {
	Exams []ExamInfo `json:"exams"`
}

// ExamInfo describes one exam.
type ExamInfo struct {
	Name      string `json:"name"`
	Task      string `json:"task"`
	Simulator string `json:"simulator_sha256"`
}

// ListExams describes exams.
func ListExams(exams []*exam.Exam) (list ExamList) {
	for _, e := range exams {
		list.Exams = append(list.Exams, ExamInfo{e.Name(), e.Task(), e.SHA256()})
	}
	return list
}

func (s *Server) runExam(c *Call, exams []*exam.Exam) (any, error) {
	var submission exam.Submission
	if err := c.Decode(&submission); err != nil {
		return nil, err
	}
	name := c.Request.PathValue("name")
	i := slices.IndexFunc(exams, func(e *exam.Exam) bool { return e.Name() == name })
	if i < 0 {
		return nil, fault.Hint(fault.Refuse(brig.ErrNotFound, "the daemon has no exam %.80q", name),
			"GET /v1/exams lists them; its operator adds a simulator under [exams]")
	}
	return s.examine(c, exams[i], submission)
}

// sitExam runs the exam that a gateway sends.
func (s *Server) sitExam(c *Call) (_ any, err error) {
	var sitting wire.Sitting
	var submission exam.Submission
	if err := c.Decode(&sitting); err != nil {
		return nil, err
	}
	if err := strictjson.Unmarshal(sitting.Submission, &submission); err != nil {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "the submission: %w", err)
	}
	e := exam.Named(c.Request.PathValue("name"))
	if sitting.Simulator != nil {
		if e, err = exam.New(e.Name(), sitting.Simulator, ""); err != nil {
			return nil, err
		}
	}
	return s.examine(c, e, submission)
}

func (s *Server) examine(c *Call, e *exam.Exam, submission exam.Submission) (any, error) {
	submission.MinimumIsolation = max(submission.MinimumIsolation, c.floor())
	leave, err := s.Admit(c.Context())
	if err != nil {
		return nil, err
	}
	defer leave()
	run := func(func(string, any) error) (any, error) {
		return exam.Run(c.Context(), s.runner, e, submission)
	}
	if c.WantsEvents() {
		return nil, c.Stream(run)
	}
	return run(nil)
}
