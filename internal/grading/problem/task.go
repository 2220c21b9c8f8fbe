package problem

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
