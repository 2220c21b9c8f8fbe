package image

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig/internal/sandbox/language"
)

// notablePython maps what is imported to the name that people know. These are the packages whose presence
// changes what a model would write.
var notablePython = map[string]string{
	"PIL": "pillow", "altair": "altair", "bs4": "beautifulsoup4", "cv2": "opencv", "docx": "python-docx", "duckdb": "duckdb",
	"httpx": "httpx", "jax": "jax", "lxml": "lxml", "matplotlib": "matplotlib", "networkx": "networkx", "numpy": "numpy",
	"openpyxl": "openpyxl", "pandas": "pandas", "plotly": "plotly", "polars": "polars", "pptx": "python-pptx", "pyarrow": "pyarrow",
	"pypdf": "pypdf", "pytest": "pytest", "reportlab": "reportlab", "requests": "requests", "scipy": "scipy", "seaborn": "seaborn",
	"skimage": "scikit-image", "sklearn": "scikit-learn", "sqlalchemy": "sqlalchemy", "statsmodels": "statsmodels", "sympy": "sympy",
	"tensorflow": "tensorflow", "torch": "torch", "transformers": "transformers", "xgboost": "xgboost", "yaml": "pyyaml",
}

var notableNode = []string{
	"axios", "cheerio", "csv-parse", "d3", "date-fns", "dayjs", "express", "js-yaml", "jsdom", "lodash", "mathjs", "papaparse",
	"playwright", "puppeteer", "react", "sharp", "typescript", "xlsx", "zod",
}

// Packages names, by language, the notable packages that code can import in an image. It looks at
// directories, and runs nothing.
func (i *Image) Packages() map[string][]string {
	root, err := os.OpenRoot(i.Dir)
	if err != nil {
		return nil
	}
	defer root.Close()
	first := func(programs ...string) string {
		for _, program := range programs {
			for _, dir := range slices.Concat(i.Path, strings.Split(language.SystemPath, ":")) {
				if _, err := root.Lstat(path.Join(".", dir, program)); err == nil {
					return path.Join(dir, program)
				}
			}
		}
		return ""
	}
	var nodePath []string
	for _, variable := range i.Env {
		if value, ok := strings.CutPrefix(variable, "NODE_PATH="); ok {
			nodePath = strings.Split(value, ":")
		}
	}
	return packagesIn(root.FS(), first("python3", "python"), first("node"), append(nodePath, "/node_modules"))
}

// HostPackages is Packages for the host's own root, given the paths of the Python and the Node that
// sandboxes run. Either may be empty.
func HostPackages(python, node string) map[string][]string {
	return packagesIn(os.DirFS("/"), python, node, nil)
}

func packagesIn(root fs.FS, python, node string, nodePath []string) map[string][]string {
	found := map[string][]string{}
	add := func(language, dir, name string) {
		if info, err := fs.Stat(root, path.Join(".", dir)); err == nil && info.IsDir() && !slices.Contains(found[language], name) {
			found[language] = append(found[language], name)
			slices.Sort(found[language])
		}
	}
	if path.IsAbs(python) {
		for _, site := range sitesOf(root, prefixOf(python)) {
			for module, name := range notablePython {
				add("python", path.Join(site, module), name)
			}
		}
	}
	if path.IsAbs(node) {
		// What "npm install --global" adds is not among these: require does not look there.
		for _, dir := range append(nodePath, path.Join(prefixOf(node), "lib/node")) {
			for _, name := range notableNode {
				add("javascript", path.Join("/", dir, name), name)
			}
		}
	}
	return found
}

func prefixOf(program string) string {
	if prefix := path.Dir(path.Dir(program)); prefix != "/" {
		return prefix
	}
	return "/usr"
}

func sitesOf(root fs.FS, prefix string) (sites []string) {
	patterns := []string{prefix + "/lib*/python3*/site-packages"}
	if prefix == "/usr" {
		patterns = append(patterns, "/usr/lib/python3/dist-packages", "/usr/local/lib/python3*/dist-packages")
	}
	for _, pattern := range patterns {
		matches, _ := fs.Glob(root, pattern[1:])
		sites = append(sites, matches...)
	}
	return sites
}
