package builder_test

import (
	"os"
	"strings"
	"testing"

	"github.com/brig-sandbox/brig/internal/setup"
	"github.com/brig-sandbox/brig/internal/store/image"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
	"github.com/brig-sandbox/brig/internal/testing/walltest"
)

// withSandboxes returns a site whose store has the image "base", with a shell and the core utilities.
func withSandboxes(t *testing.T, provider string) *site {
	testenv.Root(t)
	walltest.UseAgent(t)
	s, root := newSite(t), walltest.Shared("root")
	if _, err := os.Stat(root + ".tar"); err != nil {
		testenv.Check(t, walltest.Root(root))
	}
	_, err := image.Import(t.Context(), s.Home, root+".tar", image.Options{Name: "base"})
	testenv.Check(t, err)
	e, err := setup.Engine(setup.Settings{Home: s.Home, Providers: []string{provider}, OneShot: true})
	testenv.Check(t, err)
	t.Cleanup(func() { testenv.Check(t, e.Close()) })
	s.runner = e
	return s
}

const everyForm = `FROM base
ARG A=arg
ENV E=env
RUN mkdir -p /out/gone/deep /out/anew /box && chmod 777 /out && echo $A $E $PWD $(id -u) >/out/shell && touch /out/anew/old /box/kept
WORKDIR /out
RUN ["sh", "-c", "rm -r gone anew && mkdir anew && ls /box >anew/new"]
RUN <<END
echo one >lines
echo two >>lines
END
RUN <<END
#!/usr/bin/env python3
open("script", "w").write("python")
END
RUN cat <<'END' >fed
$A
END
SHELL ["/bin/bash", "-c"]
USER user
RUN echo {1..2} $UID >user
`

func TestRunInEveryForm(t *testing.T) {
	for _, provider := range []string{"native", "gvisor"} {
		t.Run(provider, func(t *testing.T) {
			s := withSandboxes(t, provider)
			img := s.build("\ufeff" + strings.ReplaceAll(everyForm, "\n", "\r\n"))
			s.has(img, "out", "anew/new=kept\n", "fed=$A\n", "lines=one\ntwo\n", "script=python", "shell=arg env / 0\n", "user=1 2 1000\n")
			s.owns(img, "out/user", "1000:1000 644")
			base, err := image.Find(s.Home, "base")
			testenv.Check(t, err)
			if got, want := topNames(t, img), topNames(t, base); strings.Replace(got, "out ", "", 1) != want {
				t.Errorf("the root has %s, and its base %s", got, want)
			}
			s.has(img, "tmp")

			if again := s.build(everyForm); again.Digest != img.Digest || strings.Count(s.said, "cached") != 6 {
				t.Errorf("without the mark and the carriage returns:\n%s", s.said)
			}
			s.Args = map[string]string{"A": "other"}
			s.Name = "other"
			s.has(s.build("FROM base\nARG A\nRUN mkdir /out; echo $A >/out/a"), "out", "a=other\n")
			s.Args["A"] = "third"
			s.has(s.build("FROM base\nARG A\nRUN mkdir /out; echo $A >/out/a"), "out", "a=third\n")

			s.Name = "built"
			if s.refuses("FROM base\nRUN touch /x; echo why; exit 3", "line 2: RUN ended with exit code 3"); !strings.Contains(s.said, "\nwhy\n") {
				t.Errorf("the output is missing: %s", s.said)
			}
			s.Limits.OutputBytes = 1 << 10
			s.refuses("FROM base\nRUN yes", "line 2: RUN reached its output limit")
			if now, err := image.Find(s.Home, "built"); err != nil || now.Digest != img.Digest {
				t.Errorf("after failed builds: %v, %v", now, err)
			}
		})
	}
}

func topNames(t *testing.T, img *image.Image) (names string) {
	entries, err := os.ReadDir(img.Dir)
	testenv.Check(t, err)
	for _, e := range entries {
		names += e.Name() + " "
	}
	return names
}
