package layers

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"
)

// This finds what "make cross" would, without compiling every dependency again for each system.
func TestTheCodeIsValidOnOtherSystems(t *testing.T) {
	root, err := filepath.Abs("../../..")
	if err != nil {
		t.Fatal(err)
	}
	// Of other modules, only the declarations matter.
	parse := func(files *token.FileSet, name string, source []byte) (*ast.File, error) {
		file, err := parser.ParseFile(files, name, source, parser.SkipObjectResolution)
		if err == nil && !strings.HasPrefix(name, root+string(filepath.Separator)) {
			for _, declaration := range file.Decls {
				if f, ok := declaration.(*ast.FuncDecl); ok {
					f.Body = nil
				}
			}
		}
		return file, err
	}
	for system, arch := range map[string]string{"linux": "arm64", "darwin": "arm64", "windows": "amd64"} {
		t.Run(system, func(t *testing.T) {
			ours, err := packages.Load(&packages.Config{
				Mode: packages.LoadAllSyntax &^ packages.NeedTypesInfo, Dir: root, ParseFile: parse,
				Env: append(os.Environ(), "CGO_ENABLED=0", "GOOS="+system, "GOARCH="+arch),
			}, "./...")
			if err != nil || len(ours) == 0 {
				t.Fatalf("%d packages: %v", len(ours), err)
			}
			for p := range packages.Postorder(ours) {
				for _, e := range p.Errors {
					if within(p.PkgPath, module) || e.Kind == packages.ListError {
						t.Error(e)
					}
				}
			}
		})
	}
}
