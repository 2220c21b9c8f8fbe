package jsengine

import (
	"testing"

	"github.com/evanw/esbuild/pkg/api"
)

func FuzzRewrittenCellStillParses(f *testing.F) {
	for _, code := range []string{
		`import a, {b as c, default as d} from "m"; import * as e from 'n'; import "o"`, "let a, b; const {c} = d; class E extends f({\ng\n}) {}",
		"export default class {}", "export const a = `\nlet b`; export * from 'm'", `import j from "j" with {type: "json"}`,
	} {
		f.Add(code)
	}
	f.Fuzz(func(t *testing.T, code string) {
		if len(code) > 200 {
			return // esbuild is not bounded here
		}
		if script, err := rewriteCell("javascript", code, true); err == nil {
			if result := api.Transform(script, api.TransformOptions{}); len(result.Errors) > 0 {
				t.Errorf("%q became %q: %s", code, script, result.Errors[0].Text)
			}
		}
	})
}
