package jsengine

import (
	"encoding/json"
	"errors"
	"net/url"
	"path"
	"strings"

	"github.com/evanw/esbuild/pkg/api"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/sandbox/hostcall"
)

// esbuild recurses on its input, and can be made to take any amount of stack or time. Everything here and in
// rewrite.go must run inside the limits.

// giveRequire lets an ES module use require, as code that was written for ts-node or Bun does.
const giveRequire = `import { createRequire as __brigRequire } from "node:module"; globalThis.require ??= __brigRequire(import.meta.url);`

// startModule makes main.mjs the main program, by both of the tests that code uses to ask.
const startModule = `process.argv[1] = __filename.replace(/cjs$/, "mjs"); globalThis.module ??= module; import("./main.mjs");`

// compileTypeScript strips a file, with the files that it imports by a relative path, into main.cjs. Where
// only an ES module can hold the code, as with top-level await, main.cjs merely imports main.mjs.
func compileTypeScript(p *hostcall.Program, file string) error {
	options := api.BuildOptions{
		EntryPoints: []string{"./" + file}, Bundle: true, Platform: api.PlatformNode, Format: api.FormatCommonJS,
		Target: api.ES2022, Sourcemap: api.SourceMapInline, SourcesContent: api.SourcesContentExclude, KeepNames: true,
		TreeShaking: api.TreeShakingFalse, TsconfigRaw: "{}", LogLevel: api.LogLevelSilent, Charset: api.CharsetUTF8,
		LogOverride: map[string]api.LogLevel{"empty-import-meta": api.LogLevelError},
		Plugins:     []api.Plugin{boxFiles(p, path.Clean(file))},
	}
	result := api.Build(options)
	if len(result.Errors) == 0 {
		return p.Host.WriteFile(path.Join(p.Dir, "main.cjs"), result.OutputFiles[0].Contents)
	}
	options.Format, options.Banner = api.FormatESModule, map[string]string{"js": giveRequire}
	if result = api.Build(options); len(result.Errors) > 0 {
		return describe(result.Errors)
	}
	return errors.Join(p.Host.WriteFile(path.Join(p.Dir, "main.mjs"), result.OutputFiles[0].Contents),
		p.Host.WriteFile(path.Join(p.Dir, "main.cjs"), []byte(startModule)))
}

// boxFiles answers every question that esbuild has about files, so that it never looks at the host's.
func boxFiles(p *hostcall.Program, main string) api.Plugin {
	const namespace = "box"
	return api.Plugin{Name: "brig", Setup: func(build api.PluginBuild) {
		build.OnResolve(api.OnResolveOptions{Filter: ".*"}, func(args api.OnResolveArgs) (api.OnResolveResult, error) {
			if strings.HasPrefix(args.Path, ".") {
				name := path.Join(path.Dir(args.Importer), args.Path)
				for _, name := range []string{name, name + ".ts", strings.TrimSuffix(name, ".js") + ".ts", name + ".js", name + "/index.ts"} {
					if info, err := p.Host.Stat(path.Join(p.Dir, name)); err == nil && info.Type == brig.RegularFile {
						return api.OnResolveResult{Path: name, Namespace: namespace}, nil
					}
				}
			}
			return api.OnResolveResult{External: true}, nil
		})
		build.OnLoad(api.OnLoadOptions{Filter: ".*", Namespace: namespace}, func(args api.OnLoadArgs) (api.OnLoadResult, error) {
			content, err := p.Host.ReadFile(path.Join(p.Dir, args.Path))
			loader := api.LoaderTS
			if path.Ext(args.Path) == ".json" {
				loader = api.LoaderJSON
			}
			code := string(content)
			if loader == api.LoaderTS && args.Path != main {
				code = asImported(code, p.Dir, args.Path)
			}
			return api.OnLoadResult{Contents: &code, Loader: loader}, err
		})
	}}
}

// asImported keeps a file that is bundled into the main program from taking itself for that program.
func asImported(code, dir, name string) string {
	if !strings.Contains(code, "require.main") && !strings.Contains(code, "import.meta") {
		return code
	}
	file := path.Join(dir, name)
	quote := func(text string) string {
		quoted, _ := json.Marshal(text)
		return string(quoted)
	}
	result := api.Transform(code, api.TransformOptions{
		Loader: api.LoaderTS, Sourcefile: path.Base(file), Sourcemap: api.SourceMapInline, SourcesContent: api.SourcesContentExclude,
		TsconfigRaw: "{}", LogLevel: api.LogLevelSilent, Charset: api.CharsetUTF8,
		Define: map[string]string{
			"require.main": `{"filename": ` + quote(path.Join(dir, "main.cjs")) + "}", "import.meta.main": "false", "import.meta.filename": quote(file),
			"import.meta.dirname": quote(path.Dir(file)), "import.meta.url": quote((&url.URL{Scheme: "file", Path: file}).String()),
		},
	})
	if len(result.Errors) > 0 {
		return code // the bundler reports them
	}
	return string(result.Code)
}

func describe(messages []api.Message) error {
	messages = messages[:min(len(messages), 20)]
	for _, m := range messages {
		if m.Location != nil {
			m.Location.File = strings.TrimPrefix(m.Location.File, "box:")
		}
	}
	text := strings.Join(api.FormatMessages(messages, api.FormatMessagesOptions{Kind: api.ErrorMessage, TerminalWidth: 120}), "")
	return errors.New(strings.TrimSpace(text))
}
