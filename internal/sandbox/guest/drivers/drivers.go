// Package drivers holds the scripts that make Python, Node and Bash speak package cell's protocol.
//
// They travel as arguments, so that nothing the code leaves on disk, nor a full disk, affects a restart.
package drivers

import (
	"embed"
	"io/fs"
	"strings"
	"sync"
)

var (
	//go:embed cells.py
	pythonStart string
	//go:embed brig_cells/*.py
	pythonPackage embed.FS
	//go:embed rewrite.cjs
	nodeRewrite string
	//go:embed work.cjs
	nodeWork string
	//go:embed dice.cjs
	nodeDice string
	//go:embed cells.cjs
	nodeCells string
)

// pythonModules lists each module's name, and then its source.
var pythonModules = sync.OnceValue(func() (args []string) {
	files, _ := fs.Glob(pythonPackage, "*/*.py") // what is embedded can be read
	for _, file := range files {
		source, _ := pythonPackage.ReadFile(file)
		name := strings.TrimSuffix(strings.TrimSuffix(file, ".py"), "/__init__")
		args = append(args, strings.ReplaceAll(name, "/", "."), string(source))
	}
	return args
})

// Python returns the command that keeps a Python interpreter. With -I, a json.py in /box is not imported.
// With -u, what C prints keeps its place among what Python prints.
func Python(command string) []string {
	return append([]string{command, "-I", "-B", "-u", "-X", "utf8", "-c", pythonStart}, pythonModules()...)
}

// Node returns the command that keeps a Node interpreter. The flag gives it the parser that Node carries.
func Node(command string) []string {
	const start = `const [rewrite, work, dice, serve] = process.argv.slice(1).map((source) => {
  const module = {};
  require("node:vm").compileFunction(source, ["module", "require"], {filename: "node:brig"})(module, require);
  return module.exports;
});
serve(rewrite, work, dice, (name, options) => import(name, options));`
	return []string{command, "--expose-internals", "-e", "{" + start + "}", "--", nodeRewrite, nodeWork, nodeDice, nodeCells}
}
