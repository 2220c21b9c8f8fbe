package indextest

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha512"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/mod/module"
	"golang.org/x/mod/sumdb"
	"golang.org/x/mod/sumdb/dirhash"
	"golang.org/x/mod/sumdb/note"
)

// eachFile calls do with the files of one ecosystem, in the order of their names.
func eachFile(ecosystem string, do func(name string, content []byte) error) error {
	root := os.DirFS(filepath.Join(Dir, ecosystem))
	return fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(root, name)
		if err != nil {
			return err
		}
		return do(name, content)
	})
}

func fillPyPI(x *Index) error {
	return eachFile("pypi", func(file string, content []byte) error {
		fields := strings.Split(file, "-")
		name := strings.ReplaceAll(fields[0], "_", "-")
		wheel, err := zip.NewReader(bytes.NewReader(content), int64(len(content)))
		if err != nil {
			return err
		}
		metadata, err := fs.ReadFile(wheel, fields[0]+"-"+fields[1]+".dist-info/METADATA")
		x.putPackage("/wheels/"+file, name, fields[1], content)
		x.Put("/wheels/"+file+".metadata", "text/plain", metadata)
		x.Put("/simple/"+name+"/", "text/html", fmt.Appendf(nil,
			"<!DOCTYPE html>\n"+`<a href="%s/wheels/%s#sha256=%s" data-requires-python="&gt;=3" data-core-metadata="sha256=%s">%[2]s</a>`,
			x.Origin, file, Digest(content), Digest(metadata)))
		return err
	})
}

func fillNPM(x *Index) error {
	versions := map[string]map[string]any{}
	return eachFile("npm", func(_ string, content []byte) error {
		manifest, err := packageJSON(content)
		if err != nil {
			return err
		}
		name, version := fmt.Sprint(manifest["name"]), fmt.Sprint(manifest["version"])
		file, sum := "/registry/"+name+"/-/"+path.Base(name)+"-"+version+".tgz", sha512.Sum512(content)
		manifest["dist"] = map[string]string{"tarball": x.Origin + file, "integrity": "sha512-" + base64.StdEncoding.EncodeToString(sum[:])}
		manifest["_resolved"] = x.Origin + file
		if versions[name] == nil {
			versions[name] = map[string]any{}
		}
		versions[name][version] = manifest
		document, err := json.Marshal(map[string]any{"name": name, "dist-tags": map[string]string{"latest": version}, "versions": versions[name]})
		x.putPackage(file, name, version, content)
		x.Put("/registry/"+name, "application/json", document)
		return err
	})
}

func packageJSON(tarball []byte) (manifest map[string]any, err error) {
	plain, err := gzip.NewReader(bytes.NewReader(tarball))
	if err != nil {
		return nil, err
	}
	for files := tar.NewReader(plain); ; {
		header, err := files.Next()
		if err != nil {
			return nil, err
		}
		if _, name, _ := strings.Cut(header.Name, "/"); name == "package.json" {
			err = json.NewDecoder(files).Decode(&manifest)
			return manifest, err
		}
	}
}

const (
	sumDBName = "sum.example.com"
	sumDBPath = "/proxy/sumdb/" + sumDBName
)

var sumDBKeys = sync.OnceValues(func() (signer, verifier string) {
	signer, verifier, _ = note.GenerateKey(bytes.NewReader(make([]byte, 32)), sumDBName)
	return signer, verifier
})

// GoSumDB returns the value of GOSUMDB for the checksum database that the Go index serves.
func GoSumDB() string {
	_, verifier := sumDBKeys()
	return verifier
}

func fillGo(x *Index) error {
	signer, _ := sumDBKeys()
	x.Put(sumDBPath+"/supported", "text/plain", nil)
	x.Handle(sumDBPath, http.StripPrefix(sumDBPath, sumdb.NewServer(sumdb.NewTestServer(signer, goSum))).ServeHTTP)
	return eachFile("go", func(file string, content []byte) error {
		escaped, version, _ := strings.Cut(file, "/@v/")
		name, err := module.UnescapePath(escaped)
		if version, isZip := strings.CutSuffix(version, ".zip"); isZip {
			x.putPackage("/proxy/"+file, name, version, content)
		} else {
			x.Put("/proxy/"+file, "text/plain", content)
		}
		return err
	})
}

// goSum returns a module's lines of go.sum.
func goSum(name, version string) ([]byte, error) {
	escaped, err := module.EscapePath(name)
	if err != nil {
		return nil, err
	}
	base := filepath.Join(Dir, "go", escaped, "@v", version)
	whole, err := dirhash.HashZip(base+".zip", dirhash.Hash1)
	if err != nil {
		return nil, err
	}
	mod, err := dirhash.Hash1([]string{"go.mod"}, func(string) (io.ReadCloser, error) { return os.Open(base + ".mod") })
	return fmt.Appendf(nil, "%s %s %s\n%[1]s %[2]s/go.mod %[4]s\n", name, version, whole, mod), err
}

// fillCrates takes crates that need no others, and have names of four letters or more.
func fillCrates(x *Index) error {
	x.Put("/sparse/config.json", "application/json", fmt.Appendf(nil, `{"dl": "%s/crates/{crate}-{version}.crate"}`, x.Origin))
	return eachFile("crates", func(file string, content []byte) error {
		name, version, _ := strings.Cut(strings.TrimSuffix(file, ".crate"), "-")
		x.putPackage("/crates/"+file, name, version, content)
		x.Put("/sparse/"+name[:2]+"/"+name[2:4]+"/"+name, "text/plain", fmt.Appendf(nil,
			`{"name":%q,"vers":%q,"deps":[],"cksum":%q,"features":{},"yanked":false}`+"\n", name, version, Digest(content)))
		return nil
	})
}

func fillApt(x *Index) error {
	return eachFile("apt", func(file string, content []byte) error {
		if fields := strings.Split(path.Base(file), "_"); path.Ext(file) == ".deb" {
			x.putPackage("/debian/"+file, fields[0], fields[1], content)
		} else {
			x.Put("/debian/"+file, "application/octet-stream", content)
		}
		return nil
	})
}
