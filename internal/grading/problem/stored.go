package problem

import (
	"archive/zip"
	"bytes"
	"compress/flate"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/brig-sandbox/brig/internal/base/strictjson"
)

// A stored problem is a zip of the manifest, and of each content under its SHA-256.
const (
	manifestName = "brig-problem.json"
	contentDir   = "content/"
)

// WriteArchive writes the stored form, which Open reads back with the same Digest.
func (p *Problem) WriteArchive(w io.Writer) error {
	z := zip.NewWriter(w)
	compressor, _ := flate.NewWriter(nil, flate.BestSpeed)
	z.RegisterCompressor(zip.Deflate, func(w io.Writer) (io.WriteCloser, error) {
		compressor.Reset(w)
		return compressor, nil
	})
	write := func(name string, data []byte) error {
		h := &zip.FileHeader{Name: name}
		if len(data) > 1024 { // below that, setting up to inflate costs more than it saves
			h.Method = zip.Deflate
		}
		w, err := z.CreateHeader(h)
		if err == nil {
			_, err = w.Write(data)
		}
		return err
	}
	if err := write(manifestName, p.json); err != nil {
		return err
	}
	for _, s := range slices.Sorted(maps.Keys(p.content)) {
		data, err := p.Read(s)
		if err != nil {
			return asRefusal(err)
		}
		if err := write(contentDir+string(s), data); err != nil {
			return err
		}
	}
	return z.Close()
}

// stored reads the stored form. Its content is checked against the manifest as it is read.
func (l *loader) stored() (err error) {
	if l.json, err = l.tree[manifestName].read(maxManifestBytes); err != nil {
		return err
	}
	// Every item of a list takes far more memory than the two bytes that can spell it.
	if bytes.Count(l.json, []byte(",")) > 20*maxEntries {
		return errTooMany
	}
	err = strictjson.Unmarshal(l.json, &l.Manifest)
	if (l.Version < 1 || l.Version > Version) && (err == nil || l.Version != 0) {
		return fmt.Errorf("%s has version %d and this brig reads up to version %d: upgrade brig", manifestName, l.Version, Version)
	}
	if err == nil {
		err = l.validate()
	}
	if err != nil {
		return fmt.Errorf("%s: %w", manifestName, err)
	}
	for _, s := range l.sums() {
		e, ok := l.tree[contentDir+string(s)]
		if !ok {
			return fmt.Errorf("%s names the content %.80q, which is missing", manifestName, s)
		}
		l.content[s] = source{e, asIs, e.size}
	}
	l.Digest = sum(l.json)
	return l.weigh()
}

// weigh bounds what a judgement reads, and what it holds in memory. Content counts each time that it is
// named, because a small archive can name one large file any number of times.
func (p *Problem) weigh() error {
	var total int64
	for _, s := range p.sums() {
		total += p.content[s].bytes
	}
	if total > maxTotalBytes {
		return tooLarge("the problem's content", maxTotalBytes)
	}
	heavy := func(files []File) bool {
		var together int64
		for _, f := range files {
			together += p.content[f.Content].bytes
		}
		return together > maxFileBytes
	}
	if heavy(p.commonFiles()) {
		return tooLarge("the total of the problem's programs and included files", maxFileBytes)
	}
	for _, t := range p.Tests {
		if heavy(t.Files) {
			return tooLarge("the total of the files of test "+t.Name, maxFileBytes)
		}
	}
	return nil
}

// TestBytes is what a running test keeps in the judge's memory. The input counts twice, for the copy that is
// the solution's stdin.
func (p *Problem) TestBytes(t *Test) int64 {
	held := 2*p.content[t.Input].bytes + p.content[t.Answer].bytes
	for _, f := range t.Files {
		held += p.content[f.Content].bytes
	}
	return held
}

// judges lists the checkers and the interactor.
func (m *Manifest) judges() []Program {
	if m.Interactor == nil {
		return m.Checkers
	}
	return append(slices.Clip(m.Checkers), *m.Interactor)
}

func (m *Manifest) programs() []Program {
	programs := slices.Clip(m.judges())
	if p := m.Task.StaticValidator; p != nil {
		programs = append(programs, *p)
	}
	if m.Scoring != nil && m.Scoring.Grader != nil {
		programs = append(programs, *m.Scoring.Grader)
	}
	if m.Timing == nil {
		return programs
	}
	programs = append(programs, m.Timing.Accepted...)
	for _, e := range m.Timing.Examples {
		programs = append(programs, e.Program)
	}
	return programs
}

// commonFiles lists the files that belong to no one test.
func (m *Manifest) commonFiles() []File {
	files := slices.Concat(slices.Collect(maps.Values(m.Include))...)
	for _, p := range m.programs() {
		files = append(files, p.Files...)
	}
	return files
}

// sums lists all the content that the manifest names.
func (m *Manifest) sums() (sums []Sum) {
	files := m.commonFiles()
	if m.Work != nil {
		files = append(files, m.Work.Files...)
	}
	if m.Unit != nil {
		sums = append(sums, m.Unit.Code, m.Unit.Setup)
	}
	for _, t := range m.Tests {
		sums, files = append(sums, t.Input, t.Answer), append(files, t.Files...)
	}
	for _, f := range files {
		sums = append(sums, f.Content)
	}
	return sums
}

func (t *Timing) validate(tests int) error {
	sound := func(multiplier float64) bool { return multiplier > 0 && multiplier <= 1000 }
	if !sound(t.Multiplier) || len(t.Examples) > 0 && !sound(t.Margin) || t.Resolution <= 0 {
		return errors.New("a time multiplier must lie between 0 and 1000, and the time resolution above 0")
	}
	runs := 0
	for _, e := range t.Examples {
		indexes := slices.Concat(e.Lower, slices.Concat(e.Upper...))
		if slices.ContainsFunc(indexes, func(i int) bool { return i < 0 || i >= tests }) {
			return fmt.Errorf("program %s is timed on a test that the problem lacks", e.Name)
		}
		if runs += len(indexes); runs > maxPrograms*tests || runs > 10*maxEntries {
			return errors.New("deriving the time limit would take too many runs: state one")
		}
	}
	return nil
}

const maxPrograms = 200

// validate holds for every manifest, whoever wrote it. Above all, none accepts an output unseen.
func (m *Manifest) validate() error {
	const maxPasses = 1000
	for _, l := range []Limits{m.Limits, m.CheckerLimits} {
		if min(int64(l.CPU), int64(l.Wall), l.MemoryBytes, l.OutputBytes, m.CodeBytes) < 0 {
			return errors.New("a limit is negative")
		}
	}
	switch t := m.Timing; {
	case m.Unit != nil && m.Work == nil && len(m.Tests) == 0:
		return m.Unit.validate()
	case m.Work != nil && m.Unit == nil && len(m.Tests) == 0:
		return m.Work.validate()
	case m.Unit != nil || m.Work != nil:
		return errors.New("a problem has one of unit tests, a command, and inputs with answers")
	case len(m.Tests) == 0 || len(m.Tests) > maxEntries || len(m.programs()) > maxPrograms:
		return fmt.Errorf("a problem has from 1 to %d tests, and at most %d programs", maxEntries, maxPrograms)
	case m.Passes < 0 || m.Passes > maxPasses:
		return fmt.Errorf("validation_passes is %d and the limit is %d", m.Passes, maxPasses)
	case t != nil:
		if err := t.validate(len(m.Tests)); err != nil {
			return err
		}
	}
	if err := m.validateTask(); err != nil {
		return err
	}
	if m.Scoring != nil {
		if err := m.Scoring.validate(m.Tests); err != nil {
			return err
		}
	}
	for _, p := range m.programs() {
		known := slices.ContainsFunc(p.Files, func(f File) bool { return len(p.Sources) > 0 && f.Path == p.Sources[0] })
		if p.Language != "" && !known {
			return fmt.Errorf("program %s has no source", p.Name)
		}
	}
	for _, p := range m.judges() {
		if p.Convention != Kattis && p.Convention != Testlib && p.Convention != CMS {
			return fmt.Errorf("program %s has the unknown convention %.40q", p.Name, p.Convention)
		}
	}
	for _, t := range m.Tests {
		switch {
		case t.Static:
		case t.Compare == nil && m.Interactor == nil && len(m.Checkers) == 0:
			return fmt.Errorf("nothing judges test %s", t.Name)
		case m.Interactor != nil && m.Interactor.Convention == Kattis && (t.Compare != nil || len(m.Checkers) > 0):
			return errors.New("a Kattis interactor gives the verdict itself, and leaves nothing to check or compare")
		case t.Compare != nil:
			if err := t.Compare.Validate(); err != nil {
				return err
			}
		}
	}
	return nil
}
