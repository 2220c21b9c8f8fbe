package problem

import (
	"testing"
	"time"
)

var polygonFiles = files{
	"problem.xml": `<?xml version="1.0" encoding="utf-8"?>
<problem short-name="twice">
  <judging input-file="in.txt" output-file="stdout" run-count="1" treat-points-from-checker-as-percent="true">
    <testset name="pretests"/>
    <testset name="tests">
      <time-limit>1500</time-limit>
      <memory-limit>67108864</memory-limit>
      <test-count>4</test-count>
      <input-path-pattern>tests/%02d</input-path-pattern>
      <answer-path-pattern>tests/%02d.a</answer-path-pattern>
      <tests>
        <test method="manual" sample="true" points="0.0"/>
        <test method="generated" cmd="gen 2" group="easy" points="30.0"/>
        <test method="manual" group="hard" points="35.0"/>
        <test method="manual" group="hard" points="35.0"/>
      </tests>
      <groups>
        <group name="hard" points-policy="complete-group"><dependencies><dependency group="easy"/></dependencies></group>
        <group name="easy" points-policy="each-test"/>
      </groups>
    </testset>
  </judging>
  <files><resources>
    <file path="files/testlib.h"/>
    <file path="files/grader.cpp" for-types="cpp.*"><assets><asset name="solution"/></assets></file>
    <file path="files/twice.h" for-types="cpp.*"><assets><asset name="solution"/></assets></file>
  </resources></files>
  <assets>
    <checker type="testlib"><source path="files/check.cpp"/><binary path="check.exe"/></checker>
    <solutions>
      <solution tag="main"><source path="solutions/a.cpp" type="cpp.g++17"/></solution>
      <solution tag="time-limit-exceeded-or-accepted"><source path="solutions/b.py" type="python.pypy3-64"/></solution>
      <solution tag="do-not-run"><source path="solutions/c.cpp"/></solution>
    </solutions>
  </assets>
</problem>
`,
	"tests/01": "1\n", "tests/01.a": "2\n", "tests/02": "2\n", "tests/02.a": "4\n", "tests/03": "3\n", "tests/03.a": "6\n", "tests/04": "4\n", "tests/04.a": "8\n",
	"files/testlib.h": "t\n", "files/check.cpp": "c\n", "files/grader.cpp": "g\n", "files/twice.h": "h\n", "check.cpp": "c\n", "check.exe": "MZ\n",
	"solutions/a.cpp": "a\n", "files/tests/checker-tests/01": "1\n", "statements/english/problem-properties.json": "{}\n", "doall.sh": "x\n",
}

func TestPolygonPackage(t *testing.T) {
	p := openAsSaved(t, polygonFiles)
	equal(t, p.Limits, Limits{CPU: 1500 * time.Millisecond, MemoryBytes: 64 << 20})
	equal(t, []any{testNames(p), text(t, p, p.Tests[2].Answer), p.Tests[0].FullFeedback, p.Tests[1].FullFeedback}, []any{[]string{"1", "2", "3", "4"}, "6\n", true, false})
	equal(t, p.Task, Task{InputFile: "in.txt"})
	equal(t, []any{p.Checkers[0].Convention, paths(p.Checkers[0].Files)}, []any{Testlib, []string{"check.cpp", "testlib.h", "twice.h"}})
	equal(t, [][]string{p.Languages, paths(p.Include["cpp"])}, [][]string{{"cpp"}, {"grader.cpp", "twice.h"}})
	equal(t, *p.Scoring, Scoring{PointsOutOf: 100, Root: Group{Aggregate: Total, Tests: []int{0}, Groups: []Group{
		{Name: "easy", Aggregate: Total, Tests: []int{1}},
		{Name: "hard", Aggregate: Min, Points: 70, Tests: []int{2, 3}, Requires: []string{"easy"}},
	}}})
	equal(t, []any{len(p.Solutions), p.Solutions[1].Language, p.Solutions[1].Expect}, []any{2, "pypy", []Expectation{{Permitted: []string{"AC", "TLE", "PC"}}}})
	equal(t, len(p.Notes), 1)
}

func TestAFaultInAPolygonPackageIsPlaced(t *testing.T) {
	change := func(old, new string) files { return edited(t, polygonFiles, polygonName, old, new) }
	for want, content := range map[string]files{
		"problem.xml:1: there is no <problem>":                          plus(flatTests, polygonName),
		"problem.xml:21: element <testset> closed by":                   change("    </testset>\n", ""),
		`problem.xml:6: time-limit is "1,5"`:                            change("1500", "1,5"),
		"problem.xml:5: the testset needs a time-limit":                 change("67108864", "64"),
		`problem.xml:8: test-count is "5"`:                              change(">4<", ">5<"),
		"problem.xml:9: the testset needs an input-path":                change("%02d<", "%s<"),
		"problem.xml:13: the package lacks tests/02, and its generator": minus(polygonFiles, "tests/02"),
		"problem.xml:14: the package lacks tests/03, and has no":        minus(polygonFiles, "tests/03"),
		"needs no interactor or grader":                                 minus(polygonFiles, "tests/03.a"),
		`problem.xml:13: points is "-30.0"`:                             change(`"30.0"`, `"-30.0"`),
		`problem.xml:18: group "hard" depends on "esay"`:                change(`dependency group="easy"`, `dependency group="esay"`),
		"problem.xml:19: unknown points-policy":                         change("each-test", "some"),
		`problem.xml:24: the package has no file "files/t`:              minus(polygonFiles, "files/testlib.h"),
		"problem.xml:3: the solution is to be run more":                 change(`run-count="1"`, `run-count="2"`),
		": tests/05, tests/05.a. ":                                      plus(polygonFiles, "tests/05", "tests/05.a"),
	} {
		refused(t, write(t, content), Settings{}, want)
	}
}

func FuzzPolygon(f *testing.F) { fuzzFile(f, polygonFiles, polygonName) }
