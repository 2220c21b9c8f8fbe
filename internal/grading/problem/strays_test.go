package problem

import (
	"maps"
	"strings"
	"testing"
)

var (
	flatTests    = files{"1.in": "", "1.ans": "", "2.in": "", "2.ans": ""}
	smallPackage = files{"problem.yaml": "", "data/secret/1.in": "", "data/secret/1.ans": ""}
)

// plus adds empty files to a problem.
func plus(content files, names ...string) files {
	content = maps.Clone(content)
	for _, name := range names {
		content[name] = ""
	}
	return content
}

func TestWhatLooksLikeATestOrASettingIsUsedOrRefused(t *testing.T) {
	for _, name := range strings.Fields(`3.in.txt 3.ans.txt 3.IN.TXT 3.ans 3.out 3.inp 3.in.gz 03 03.a 3.txt input3.txt in_3 test3_in.txt sum.in.3
		input/a.txt expected/a.txt expected_output.txt tests.zip problem.xml.txt task.yml judge.toml.txt judge.txt jugde.toml .judge.toml more/judge.toml problem.yml
		.timelimit time_limit.txt domjudge-problem.ini testdata.yaml 1.yaml 1.files/a check.py checker.zig checker.py.txt my_checker.cpp files/check.cpp
		checker/main.py check/checker output_validator/v.py interactor.zig grader.cpp`) {
		refused(t, write(t, plus(flatTests, name)), Settings{}, ": "+name+". ")
	}
	for _, name := range strings.Fields(`data/secret/2.in.txt data/secret/2.ans data/secret/2.yaml data/secret/1.yml data/secret/2.files/a data/Sample/1.in
		data/secrets/1.in data/2.in 2.in data/secret/testdata.yml data/secret/Test_Group.yaml judge.toml.txt problem.xml checker.cpp output_validator.py
		Output_Validator/v.py output-validators/v.py data/secret/.timelimit other/problem.yaml`) {
		refused(t, write(t, plus(smallPackage, name)), Settings{}, ": "+name+". ")
	}
	refused(t, write(t, plus(smallPackage, "tests/2.in", "tests/2.ans")), Settings{}, ": tests/2.in. ")
}

func TestWhatHasNoBearingOnAVerdictIsPassedOver(t *testing.T) {
	for _, c := range []struct {
		content files
		names   string
	}{
		{flatTests, "README.txt statement.pdf notes-in-english.txt 1.out 1.in~ 1.in.bak ._judge.toml a.out sol sol.cpp 1234.py gen.py validator.cpp testlib.h Makefile Cargo.toml"},
		{smallPackage, "data/secret/1.desc data/secret/1.png data/sample/1.interaction data/sample/2.in.statement data/sample/2.out data/generator.sh " +
			"data/invalid_input/1.in attachments/1.in attachments/1.ans generators/generators.yaml input_validators/check.py submissions/wrong_answer/grader.cpp tools/config.json"},
	} {
		with := plus(c.content, strings.Fields(c.names)...)
		equal(t, open(t, write(t, with), Settings{}).Digest, open(t, write(t, c.content), Settings{}).Digest)
	}
	open(t, write(t, plus(flatTests, "check.py")), Settings{Compare: "tokens"})
}

func TestAProblemIsFoundWhereverAnArchivePutsIt(t *testing.T) {
	flat := plus(flatTests, "interactor.py")
	flat["judge.toml"] = "cpu = '3s'\ntolerance = 0.5"
	for _, content := range []files{flat, legacyPackage, {"data/secret/1.in": "", "data/secret/1.ans": ""}} {
		want := open(t, write(t, content), Settings{}).Digest
		for _, prefix := range []string{"p/", "contest/p/", "output/data/p/"} {
			members := []member{{name: "README.md"}, {name: "LICENSE"}, {name: "contest/notes.txt"}, {name: "solutions/a.cpp"}}
			for name, text := range content {
				members = append(members, member{name: prefix + name, content: text})
			}
			equal(t, open(t, saved(t, zipOf(t, members...)), Settings{}).Digest, want)
		}
	}
	two := files{"a/problem.yaml": "", "a/data/secret/1.in": "", "a/data/secret/1.ans": "", "b/1.in": "", "b/1.ans": ""}
	refused(t, write(t, two), Settings{}, "a/problem.yaml")
}
