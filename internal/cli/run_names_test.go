package cli

import "testing"

func TestOnlyNamedFilesAndPlainDataStayInTheWorkingDirectory(t *testing.T) {
	for _, c := range []struct {
		pattern, name string
		stays         bool
	}{
		{"./conftest.py", "conftest.py", true}, {"{a,b}.py", "b.py", true}, {".env", ".env", true},
		{"*.png", "a.png", true}, {"*.{png,csv}", "a.csv", true}, {"**/*.txt", "new/a.txt", true},
		{"*", "a.png", false}, {"*.*", "a.png", false}, {"{*,a}", "a.png", false}, {"out/**", "out/a.png", false},
		{"*.py", "conftest.py", false}, {"????????.py", "conftest.py", false}, {"*.json", "package.json", false},
		{"*.txt", "CMakeLists.txt", false}, {"*.txt", "test_a.txt", false}, {"**/*.txt", "requirements/dev.txt", false},
		{"**/*.png", ".git/refs/heads/a.png", false}, {"**/*.txt", "a.egg-info/entry_points.txt", false},
		{"*.png", "--output=a.png", false}, {"*.png", "a\nb.png", false}, {"a.png", "unasked.png", false},
	} {
		if patterns := []string{c.pattern}; (named(patterns, c.name) || foretold(patterns, c.name)) != c.stays {
			t.Errorf("%q under --collect %q: want it to stay: %v", c.name, c.pattern, c.stays)
		}
	}
	for name, want := range map[string]string{"a/.GIT./config": "a/dot.GIT./config", ".git": "dot.git", ".gitignore": ".gitignore"} {
		if got := disarm(name); got != want {
			t.Errorf("%q is saved as %q, want %q", name, got, want)
		}
	}
}
