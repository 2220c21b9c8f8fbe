package jsengine

import (
	"fmt"
	"io"
	"strings"

	"github.com/evanw/esbuild/pkg/api"

	"github.com/brig-sandbox/brig/internal/sandbox/hostcall"
)

func rewriteStream(host hostcall.Host, language string, asScript bool) error {
	code, err := io.ReadAll(host.Stream(hostcall.Stdin))
	if err != nil {
		return err
	}
	script, err := rewriteCell(language, string(code), asScript)
	if err == nil {
		_, err = io.WriteString(host.Stream(hostcall.Stdout), script)
	}
	return err
}

// rewriteCell strips a cell's types, and adds an inline source map. With asScript, import becomes require,
// export is dropped, and top-level declarations become var, which a later cell may repeat.
//
// It edits esbuild's output by lines. There, with template literals turned into calls and concatenations,
// only a top-level statement or its closing bracket starts in the first column.
func rewriteCell(language, code string, asScript bool) (string, error) {
	options := api.TransformOptions{
		Sourcefile: "cell", Sourcemap: api.SourceMapInline, Target: api.ES2022,
		Supported: map[string]bool{"template-literal": !asScript}, LegalComments: api.LegalCommentsNone, Charset: api.CharsetUTF8,
		TsconfigRaw: `{"compilerOptions": {"verbatimModuleSyntax": true}}`, LogLevel: api.LogLevelSilent,
	}
	if language == "typescript" {
		options.Loader = api.LoaderTS
	}
	if asScript {
		options.Define = map[string]string{"import.meta": "$meta"}
	}
	result := api.Transform(code, options)
	if len(result.Errors) > 0 {
		first := result.Errors[0]
		if at := first.Location; at != nil {
			return "", fmt.Errorf("%s (line %d)\n    %.200s", first.Text, at.Line, at.LineText)
		}
		return "", describe(result.Errors)
	}
	lines := strings.Split(string(result.Code), "\n")
	for i := 0; asScript && i < len(lines); i++ {
		dropModuleSyntax(lines[i:])
		declareWithVar(lines[i:])
	}
	return strings.Join(lines, "\n"), nil
}

// takeStatement removes the statement that starts on the first line, leaving its lines empty.
func takeStatement(lines []string) string {
	var statement strings.Builder
	for i, line := range lines {
		lines[i] = ""
		if statement.WriteString(strings.TrimSpace(line) + " "); strings.HasSuffix(line, ";") {
			break
		}
	}
	return strings.TrimSuffix(statement.String(), "; ")
}

func dropModuleSyntax(lines []string) {
	switch line := lines[0]; {
	case strings.HasPrefix(line, "import "):
		lines[0] = asRequire(takeStatement(lines))
	case strings.HasPrefix(line, "export {"), strings.HasPrefix(line, "export *"):
		takeStatement(lines)
	case strings.HasPrefix(line, "export default "):
		if lines[0] = strings.TrimPrefix(line, "export default "); !isNamedDeclaration(lines[0]) {
			lines[0] = ";globalThis.default = " + lines[0]
		}
	default:
		lines[0] = strings.TrimPrefix(line, "export ")
	}
}

func isNamedDeclaration(line string) bool {
	for _, keyword := range []string{"class ", "function ", "function* ", "async function ", "async function* "} {
		if rest, ok := strings.CutPrefix(line, keyword); ok {
			return !strings.HasPrefix(rest, "{") && !strings.HasPrefix(rest, "(") && !strings.HasPrefix(rest, "extends ")
		}
	}
	return false
}

// asRequire rewrites `import a, { b as c } from "m"` and its like.
func asRequire(statement string) string {
	statement, _, _ = strings.Cut(strings.TrimPrefix(statement, "import "), " with {")
	clause, source, hasClause := strings.Cut(statement, ` from "`)
	if !hasClause {
		return "void require(" + statement + ");"
	}
	module := `require("` + source + ")"
	var bindings []string
	clause, names, hasNames := strings.Cut(clause, "{")
	for part := range strings.SplitSeq(clause, ",") {
		if name, isNamespace := strings.CutPrefix(strings.TrimSpace(part), "* as "); isNamespace {
			bindings = append(bindings, name+" = "+module)
		} else if name != "" {
			bindings = append(bindings, name+` = ((m) => m?.__esModule || m?.[Symbol.toStringTag] === "Module" ? m.default : m)(`+module+")")
		}
	}
	if hasNames {
		bindings = append(bindings, "{"+strings.ReplaceAll(names, " as ", ": ")+" = "+module)
	}
	return "const " + strings.Join(bindings, ", ") + ";"
}

func declareWithVar(lines []string) {
	keyword, rest, _ := strings.Cut(lines[0], " ")
	switch keyword {
	case "let", "const":
		if !strings.Contains(rest, "=") && strings.HasSuffix(rest, ";") {
			rest = strings.NewReplacer(",", " = void 0,", ";", " = void 0;").Replace(rest)
		}
		lines[0] = "var" + strings.Repeat(" ", len(keyword)-2) + rest
	case "class":
		name, _, _ := strings.Cut(rest, " ")
		lines[0] = "var " + name + " = " + lines[0]
		for i, line := range lines {
			if line == "}" {
				lines[i] = "};"
				break
			}
		}
	}
}
