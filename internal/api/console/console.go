// Package console serves one page that shows what a daemon or a fleet is doing. The page is a client of the
// HTTP API like any other, so it has no rights but those of the token that is typed into it.
package console

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"io"
	"strings"
	"sync"

	"github.com/brig-sandbox/brig/internal/api/server"
)

// Path is where the page is. It calls the API by relative URLs, so a proxy may put a prefix before both.
const Path = "/console"

//go:embed page
var files embed.FS

// scripts share one scope, in this order.
var scripts = []string{"dom.js", "api.js", "screen.js", "terminal.js", "snippet.js", "activity.js", "main.js"}

// Route returns the page's route.
func Route() server.Route {
	built := sync.OnceValues(build)
	return server.Route{
		Method: "GET", Path: Path, ID: "console", Summary: "Return the console, a page that asks for a token.", Public: true, Out: server.Media("text/html"),
		Handler: func(c *server.Call) (any, error) {
			page, policy := built()
			for name, value := range map[string]string{
				"Content-Type": "text/html; charset=utf-8", "Content-Security-Policy": policy, "Referrer-Policy": "no-referrer",
				// Another page that opens this one keeps no handle on it, and shares no process with its token.
				"Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Resource-Policy": "same-origin", "Origin-Agent-Cluster": "?1",
				"Cache-Control": "no-store",
			} {
				c.Writer.Header().Set(name, value)
			}
			_, err := io.WriteString(c.Writer, page)
			return nil, err
		},
	}
}

// build puts everything in one document, and allows its style and script by their digests. So nothing else on
// this origin, such as a session's file, can become a script, and no string can become markup.
func build() (page, policy string) {
	read := func(name string) string {
		data, _ := files.ReadFile("page/" + name)
		return strings.ReplaceAll(string(data), "\r\n", "\n") // as a browser does before it takes the digest
	}
	allow := func(text string) string {
		sum := sha256.Sum256([]byte(text))
		return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
	}
	style, script := read("console.css"), ""
	for _, name := range scripts {
		script += read(name)
	}
	page = strings.NewReplacer("<style></style>", "<style>"+style+"</style>", "<script></script>", `<script type="module">`+script+"</script>").Replace(read("console.html"))
	return page, "default-src 'none'; script-src " + allow(script) + "; style-src " + allow(style) + "; connect-src 'self'; img-src data:; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
}
