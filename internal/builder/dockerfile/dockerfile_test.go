package dockerfile

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const sample = `# syntax=docker/dockerfile:1
from base AS one

  # a comment
RUN --network=none a \
  # between the parts

  b \  
c $(( 1 << 2 )) "<<NO" <<<no
COPY --chown="a b" --link ["x y", "/z"]
RUN cat <<-"ONE" >a && cat << TWO; true
	# kept \
	ONE
$two
TWO
CMD [not json]`

func describe(t *testing.T, source string) (list []string) {
	t.Helper()
	parsed, err := Parse([]byte(source))
	if err != nil {
		t.Fatal(err)
	}
	for _, in := range parsed {
		list = append(list, fmt.Sprintf("%d %s %v %s %q %v", in.Line, in.Name, in.Flags, in.Text, in.List, in.Heredocs))
	}
	return list
}

func TestAFileReadsTheSameHoweverItIsSaved(t *testing.T) {
	want := []string{
		"2 FROM [] base AS one [] []",
		`5 RUN [{network none}] a   b c $(( 1 << 2 )) "<<NO" <<<no [] []`,
		`10 COPY [{chown "a b"} {link }] ["x y", "/z"] ["x y" "/z"] []`,
		"11 RUN [] cat <<-\"ONE\" >a && cat << TWO; true [] [{<<-\"ONE\" ONE # kept \\\n true} {<< TWO; TWO $two\n false}]",
		"16 CMD [] [not json] [] []",
	}
	crlf := strings.ReplaceAll(sample+"\n", "\n", "\r\n")
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	for i, source := range []string{sample, crlf, "\ufeff" + crlf, wide, strings.ReplaceAll(sample, "\n", "\r")} {
		if got := describe(t, source); !reflect.DeepEqual(got, want) {
			t.Errorf("form %d:\n got %q\nwant %q", i, got, want)
		}
	}
	if got := describe(t, "\ufeff# Escape = `\r\nRUN a\\\r\nRUN b`\r\nc"); !reflect.DeepEqual(got, []string{`2 RUN [] a\ [] []`, "3 RUN [] bc [] []"}) {
		t.Errorf("with another escape character: %q", got)
	}
}

func TestExpand(t *testing.T) {
	vars := func(name string) (string, bool) {
		value, set := map[string]string{"v": "a.b.c", "empty": "", "quote": `"$v"`}[name]
		return value, set
	}
	for word, want := range map[string]string{
		`$v/${v}x$vx`: "a.b.c/a.b.cx", `'$v'"$v \$v \n"\ \$v`: `$va.b.c $v \n $v`, `$quote $ a$`: `"$v" $ a$`,
		`${empty:-d}|${empty-d}|${no-${v}}`: "d||a.b.c", `${empty:+d}|${empty+d}|${no+d}`: "|d|", `${empty?}${v:?}`: "a.b.c",
		`${v#*.} ${v##*.} ${v%.*} ${v%%.*} ${v#x}`: "b.c c a.b a a.b.c", `${v/./-} ${v//./-} ${v/b?}`: "a-b.c a-b-c a.c",
		`"a`: `a closing " is missing`, `${v:-a`: "a closing } is missing", `${empty:?say}`: "empty: say",
		`${v:1}`: "${v is not followed by } or by one of " + strings.Join(operators, " "),
	} {
		got, err := Syntax{'\\'}.Expand(word, vars)
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s gave %q, want %q", word, got, want)
		}
	}
	if got, err := (Syntax{'`'}).ExpandText(`it's "$v" \$v \"`, vars); got != `it's "a.b.c" $v \"` {
		t.Errorf("a text gave %q, %v", got, err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample)
	f.Add("# escape=`\nENV a=${b//?*/\"$c\"} `\n d='e'")
	f.Fuzz(func(t *testing.T, source string) {
		list, err := Parse([]byte(source))
		if at, ok := errors.AsType[*Error](err); ok && at.Line < 1 {
			t.Error(err)
		}
		for i, in := range list {
			if i > 0 && in.Line <= list[i-1].Line {
				t.Errorf("line %d follows line %d", in.Line, list[i-1].Line)
			}
			for _, word := range in.Split(in.Text) {
				if got, err := in.Expand(word, func(name string) (string, bool) { return name, name != "" }); !strings.ContainsAny(word, "$'\"\\`") && (got != word || err != nil) {
					t.Errorf("%q became %q, %v", word, got, err)
				}
			}
		}
	})
}
