package language

import "testing"

var scriptIsModule = map[string]bool{
	"console.log(import.meta.url)":                           true,
	"x = `${import.meta.url}`":                               true,
	"  import{a}from'b' // require":                          true,
	"x = /['`]/; export default 1":                           true,
	"import 'a'":                                             true,
	"async function f() {}\nawait f()":                       true,
	"const f = async () => 1\nconst x = await f()":           true,
	"if (a) { console.log(await b) }":                        true,
	"x = `\nimport a from 'b'\n${{}.c}\nawait d`":            false,
	"/*\nimport a from 'b' */ // import.meta":                false,
	"const f = async () =>\nawait g()":                       false,
	"async function f() {\nconst x = await g()\n}":           false,
	"import('a'); b.import\nc; d = { import: 1, export: 2 }": false,
	"x = /import.meta/; y = a / 2 + '/ import.meta'":         false,
}

func TestModulesAreToldFromScripts(t *testing.T) {
	for code, want := range scriptIsModule {
		if file, _ := nameScript(code); (file == "main.mjs") != want {
			t.Errorf("%q is saved as %s", code, file)
		}
	}
}

func FuzzACommentChangesNoScriptsKind(f *testing.F) {
	for code := range scriptIsModule {
		f.Add(code)
	}
	f.Fuzz(func(t *testing.T, code string) {
		plain, _ := nameScript(code)
		if commented, _ := nameScript("/* import.meta */" + code); plain != commented {
			t.Errorf("%q is %s, and %s after a comment", code, plain, commented)
		}
	})
}
