package cli

import (
	"bytes"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/bom"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/nolink"
	"github.com/brig-sandbox/brig/internal/base/units"
	"github.com/brig-sandbox/brig/judge"
)

// What a submission of several files may hold.
const (
	maxSubmittedFiles = 10_000
	maxSubmittedBytes = 256 << 20
)

// readSubmission reads the files and folders that the user named as one submission.
func (j *judging) readSubmission(names []string) (s judge.Submission, err error) {
	var files submitted
	for _, name := range names {
		info, _ := os.Stat(name)
		switch base := filepath.Base(name); {
		case info != nil && info.IsDir():
			err = files.addFolder(name)
		case len(names) == 1 && !j.problem.TakesOutput(base):
			if s = j.terms; name != "-" && utf8.ValidString(base) {
				s.Main = base
			}
			s.Language, s.Code, err = j.readSource(name, s.Language)
			return s, err
		default:
			err = files.add(base, func() (io.ReadCloser, error) { return os.Open(name) })
		}
		if err != nil {
			return s, unreadSubmission(err)
		}
	}
	return j.submissionOf(files.files)
}

func unreadSubmission(err error) error {
	if brig.NothingRan(err) {
		return err
	}
	return fault.Refuse(brig.ErrInvalidRequest, "reading the submission: %w", err)
}

// submitted gathers a submission's files.
type submitted struct {
	files []brig.File
	bytes int
}

func (s *submitted) add(name string, open func() (io.ReadCloser, error)) error {
	file, err := open()
	if err != nil {
		return err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, int64(maxSubmittedBytes-s.bytes)+1))
	s.files = append(s.files, brig.File{Path: name, Bytes: data})
	if s.bytes += len(data); s.bytes > maxSubmittedBytes || len(s.files) > maxSubmittedFiles {
		return fault.Refuse(brig.ErrTooLarge, "a submission may have %d files and %s: remove some", maxSubmittedFiles, units.Size(maxSubmittedBytes))
	}
	return err
}

func (s *submitted) addFolder(dir string) error {
	tree, err := nolink.Open(dir)
	if err != nil {
		return err
	}
	defer tree.Close()
	return s.addBeneath(tree, ".")
}

// addBeneath follows no link: a submission is a stranger's, and a link could lead to the answers.
func (s *submitted) addBeneath(tree *nolink.Tree, dir string) error {
	return tree.Walk(dir, func(name string, info fs.FileInfo) error {
		switch {
		case isLitter(path.Base(name)):
			return fs.SkipDir
		case info.IsDir():
			return nil
		}
		return s.addEntry(tree, name, strings.TrimPrefix(name, dir+"/"), info)
	})
}

func (s *submitted) addEntry(tree *nolink.Tree, name, as string, info fs.FileInfo) error {
	if !info.Mode().IsRegular() {
		return fault.Refuse(brig.ErrInvalidRequest, "%s is a link or a special file: put the file itself there", name)
	}
	return s.add(as, func() (io.ReadCloser, error) { return tree.Content(name, info) })
}

// isLitter reports what systems, editors and compilers leave in a folder.
func isLitter(name string) bool {
	return strings.HasPrefix(name, ".") || strings.HasSuffix(name, "~") || slices.Contains([]string{".class", ".o", ".exe"}, path.Ext(name)) ||
		slices.Contains([]string{"__MACOSX", "__pycache__", "Thumbs.db", "desktop.ini"}, name)
}

// isDocument reports what is handed in for people to read.
func isDocument(f brig.File) bool {
	name := strings.ToLower(path.Base(f.Path))
	return name == "readme" || name == "readme.txt" || slices.Contains([]string{".md", ".pdf", ".doc", ".docx", ".odt", ".rtf"}, path.Ext(name))
}

// submissionOf sorts files into a program and outputs.
func (j *judging) submissionOf(files []brig.File) (s judge.Submission, err error) {
	if s = j.terms; len(files) == 0 {
		return s, fault.Refuse(brig.ErrInvalidRequest, "the submission has no files")
	}
	if slices.ContainsFunc(files, func(f brig.File) bool { return !isDocument(f) }) {
		files = slices.DeleteFunc(files, isDocument)
	}
	for _, f := range unwrap(files) {
		if j.problem.TakesOutput(f.Path) {
			s.Outputs = append(s.Outputs, f)
		} else {
			s.Sources = append(s.Sources, f)
		}
	}
	if s.Language == "" && len(s.Sources) > 0 {
		if s.Language, err = j.languageOfAll(s.Sources, s.Main); err != nil {
			return s, fault.Before(err)
		}
	}
	if len(s.Sources) == 1 {
		text, err := io.ReadAll(bom.NewReader(bytes.NewReader(s.Sources[0].Bytes)))
		if err == nil && len(text) > 0 && utf8.Valid(text) {
			s.Code, s.Main, s.Sources = string(text), strings.ToValidUTF8(path.Base(s.Sources[0].Path), "_"), nil
		}
	}
	return s, nil
}

// unwrap removes the folders that every file is in, as an unpacked archive has them.
func unwrap(files []brig.File) []brig.File {
	for {
		dir, _, nested := strings.Cut(files[0].Path, "/")
		if !nested || slices.ContainsFunc(files, func(f brig.File) bool { return !strings.HasPrefix(f.Path, dir+"/") }) {
			return files
		}
		for i := range files {
			files[i].Path = files[i].Path[len(dir)+1:]
		}
	}
}

// languageOfAll is that of the main file, or else the only one among the files.
func (j *judging) languageOfAll(files []brig.File, main string) (string, error) {
	if main != "" {
		return j.languageOf(main)
	}
	var found []string
	for _, f := range files {
		if language, err := j.languageOf(f.Path); err == nil && !slices.Contains(found, language) {
			found = append(found, language)
		}
	}
	if slices.Contains(found, "cpp") {
		found = slices.DeleteFunc(found, func(language string) bool { return language == "c" })
	}
	switch len(found) {
	case 0:
		return j.languageOf(files[0].Path)
	case 1:
		return found[0], nil
	}
	return "", fault.Refuse(brig.ErrInvalidRequest, "the submission has files in %s: remove some, or choose with --language", strings.Join(found, " and "))
}
