package problem

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

// ErrUngenerated is in the refusal of a package whose missing tests Generate could make.
var ErrUngenerated = errors.New("a standard package leaves out generated tests and answers")

// A generator makes a package's missing files, by running its programs in sandboxes. They are kept on disk.
type generator struct {
	run  func(brig.Request) (*brig.Result, error)
	dir  string
	made int
	// lastCommand wrote lastFiles, among which the next tests may be.
	lastCommand string
	lastFiles   []brig.File
}

// Generate is Open for a package that may lack its generated tests.
func Generate(name string, s Settings, run func(brig.Request) (*brig.Result, error)) (*Problem, error) {
	g := &generator{run: run}
	p, err := openWith(name, s, g)
	switch {
	case g.dir == "":
	case err != nil:
		return nil, fault.After(g.closing(err))
	default:
		source := p.closer
		p.closer = closerFunc(func() error { return g.closing(source.Close()) })
		p.Notes = append(p.Notes, fmt.Sprintf("brig generated %d inputs and answers that the package lacks", g.made))
	}
	return p, err
}

type closerFunc func() error

func (f closerFunc) Close() error { return f() }

func (g *generator) closing(err error) error {
	if removing := os.RemoveAll(g.dir); err == nil {
		return removing
	}
	return err
}

// keep stores what write writes, as the file that the package lacks.
func (g *generator) keep(name string, write func(io.Writer) error) (e entry, err error) {
	if g.dir == "" {
		if g.dir, err = os.MkdirTemp("", "brig-tests-"); err != nil {
			return e, err
		}
	}
	g.made++
	place := filepath.Join(g.dir, fmt.Sprint(g.made))
	file, err := os.Create(place)
	if err != nil {
		return e, err
	}
	defer file.Close()
	if err := write(file); err != nil {
		return e, err
	}
	info, err := file.Stat()
	if err != nil {
		return e, err
	}
	return fileEntry(name, info, func() (io.ReadCloser, error) { return os.Open(place) }), nil
}

// makeInput runs a test's command.
func (p polygonPackage) makeInput(test *element, name string) (entry, error) {
	command, from := test.attrs["cmd"], test.attrs["from-file"]
	words := strings.Fields(command)
	if len(words) == 0 {
		return entry{}, test.errorf("the package lacks %s, and has no command that generates it", name)
	}
	sources := p.problem.all("files/executables/executable/source")
	i := slices.IndexFunc(sources, func(e *element) bool { return stem(path.Base(slashed(e.attrs["path"]))) == stem(words[0]) })
	if i < 0 {
		return entry{}, test.errorf("the package lacks %s, and its generator %.40q", name, words[0])
	}
	req, err := p.request(test, name, sources[i])
	if req.Args = words[1:]; err != nil {
		return entry{}, err
	}
	g := p.generator
	return g.keep(name, func(w io.Writer) error {
		if from == "" {
			req.Live.Stdout = w
			_, err := p.generate(test, command, req)
			return err
		}
		if req.Collect = []string{"*"}; g.lastCommand != command {
			res, err := p.generate(test, command, req)
			if err != nil {
				return err
			}
			g.lastCommand, g.lastFiles = command, res.Files
		}
		return copyFile(w, g.lastFiles, from, test.errorf("%.80q wrote no file named %.40q", command, from))
	})
}

// makeAnswer runs the main solution.
func (p polygonPackage) makeAnswer(test *element, name string, input Sum) (entry, error) {
	solutions := p.problem.all("assets/solutions/solution")
	i := slices.IndexFunc(solutions, func(e *element) bool { return e.attrs["tag"] == "main" })
	if i < 0 || p.Interactor != nil || len(p.Include) > 0 {
		return entry{}, test.errorf("the package lacks %s, and brig makes an answer only by a main solution that needs no interactor or grader: "+
			"download the Linux or the Windows package", name)
	}
	source := solutions[i].first("source")
	req, err := p.request(test, name, source)
	if err != nil {
		return entry{}, err
	}
	if req.StdinBytes, err = p.Read(input); err != nil {
		return entry{}, err
	}
	if req.Env = map[string]string{"ONLINE_JUDGE": "1", "PYTHONUNBUFFERED": ""}; p.Task.InputFile != "" {
		req.Files, req.StdinBytes = append(req.Files, brig.File{Path: p.Task.InputFile, Bytes: req.StdinBytes, AfterCompile: true}), nil
	}
	main, output := source.attrs["path"], p.Task.OutputFile
	return p.generator.keep(name, func(w io.Writer) error {
		if req.Live.Stdout = w; output != "" {
			req.Live.Stdout, req.Collect = nil, []string{output}
		}
		res, err := p.generate(test, main, req)
		if err != nil || output == "" {
			return err
		}
		return copyFile(w, res.Files, output, test.errorf("%.80q wrote no file named %.40q", main, output))
	})
}

func copyFile(w io.Writer, files []brig.File, name string, absent error) error {
	i := slices.IndexFunc(files, func(f brig.File) bool { return f.Path == name })
	if i < 0 {
		return absent
	}
	_, err := w.Write(files[i].Bytes)
	return err
}

// request runs one of the package's sources, with the package's headers beside it.
func (p polygonPackage) request(test *element, missing string, source *element) (req brig.Request, _ error) {
	if p.generator == nil {
		return req, test.errorf("the package lacks %s, since %w: download the Linux or the Windows one, or judge this with brig judge", missing, ErrUngenerated)
	}
	base, sources, err := p.withHeaders(source)
	if err != nil {
		return req, err
	}
	files, err := Solution{Name: base, files: sources, clean: p.programText}.Files()
	if err != nil {
		return req, err
	}
	if req.Language = cmp.Or(statedLanguage(source), languageOf(base)); req.Language == "" {
		return req, source.errorf("brig does not know the language of %s, and so cannot make %s: download the Linux or the Windows package", base, missing)
	}
	main := slices.IndexFunc(files, func(f brig.File) bool { return f.Path == base })
	req.Code = strings.ToValidUTF8(string(files[main].Bytes), "?") // a comment in an older encoding
	req.Files, req.Cold = slices.Delete(files, main, main+1), true
	cpu, memory := max(30*time.Second, 2*p.Limits.CPU), max(1<<30, p.Limits.MemoryBytes)
	req.Limits = brig.Limits{CPU: cpu, Wall: 4 * cpu, MemoryBytes: memory, StackBytes: memory, KeepBytes: 4 << 10}
	return req, nil
}

func (p polygonPackage) generate(test *element, what string, req brig.Request) (*brig.Result, error) {
	res, err := p.generator.run(req)
	if err == nil && res.Status != brig.OK {
		err = test.errorf("generating the test, %.80q ended with the status %s: %.1000s", what, res.Status, strings.TrimSpace(cmp.Or(res.Stderr, res.CompileOutput)))
	}
	return res, err
}
