// Package drivers holds the scripts that make Python and Node speak package cell's protocol.
//
// They travel as arguments, so that nothing the code leaves on disk, nor a full disk, affects a restart.
package drivers

import _ "embed"

var (
	//go:embed cells.py
	pythonCells string
	//go:embed rewrite.cjs
	nodeRewrite string
	//go:embed cells.cjs
	nodeCells string
)

// Python returns the command that keeps a Python interpreter. With -I, a json.py in /box is not imported.
func Python(command string) []string {
	return []string{command, "-I", "-B", "-X", "utf8", "-c", pythonCells}
}

// Node returns the command that keeps a Node interpreter. The flag gives it the parser that Node carries.
func Node(command string) []string {
	const start = `const load = (at) => require("node:vm").compileFunction(process.argv[at], ["module", "require"], {filename: "node:brig"});
const rewriter = {}, cells = {};
load(1)(rewriter, require); load(2)(cells, require);
cells.exports(rewriter.exports, (name, options) => import(name, options));`
	return []string{command, "--expose-internals", "-e", "{" + start + "}", "--", nodeRewrite, nodeCells}
}
