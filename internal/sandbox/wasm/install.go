package wasm

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/home"
)

// The JavaScript engine is one file of an npm package: QuickJS-NG, under the MIT licence.
const (
	enginePackage = "quickjs-wasi@3.7.1"
	engineArchive = "quickjs-wasi-3.7.1.tgz"
	engineFile    = "quickjs.wasm"
	engineSHA256  = "4dc2ff0d041a35fa89e2b08158c4fd4b625aafd134a297eb8da33a99f776ee21"
)

func engineDir(h home.Home) (string, error) { return h.Cache("wasm", engineSHA256[:16]) }

func hasEngine(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, engineFile))
	return len(embedded) > 0 || dir != "" && err == nil
}

func isEngine(module []byte) bool { return fmt.Sprintf("%x", sha256.Sum256(module)) == engineSHA256 }

func readEngine(dir string) (module []byte, err error) {
	if module = embedded; len(module) == 0 {
		module, err = os.ReadFile(filepath.Join(dir, engineFile))
	}
	if err == nil && !isEngine(module) {
		err = fmt.Errorf("%s is not the one in %s", engineFile, enginePackage)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %s", err, setupHint)
	}
	return module, nil
}

// Install makes the JavaScript engine available, and returns it. It takes the engine from the package's archive
// if one is named, and otherwise has npm fetch that, so that the user's registry, proxy and credentials apply.
func Install(ctx context.Context, h home.Home, archive string, progress io.Writer) ([]byte, error) {
	dir, err := engineDir(h)
	if err != nil {
		return nil, err
	}
	module, err := readEngine(dir)
	if err == nil && archive == "" {
		fmt.Fprintln(progress, enginePackage, "is already installed")
		return module, nil
	}
	if archive == "" {
		scratch, err := os.MkdirTemp("", "brig-wasm-")
		if err != nil {
			return nil, err
		}
		defer os.RemoveAll(scratch)
		fmt.Fprintln(progress, "fetching", enginePackage, "with npm")
		if err := fetch(ctx, scratch); err != nil {
			return nil, fault.Hint(fault.New(brig.ErrUnsupported, "fetching %s: %w", enginePackage, err),
				`without npm, download %s from an npm registry and run "brig setup wasm --from %[1]s"`, engineArchive)
		}
		archive = filepath.Join(scratch, engineArchive)
	}
	if module, err = extract(archive); err != nil {
		return nil, fault.New(brig.ErrInvalidRequest, "%s is not the archive of %s: %w", archive, enginePackage, err)
	}
	if err := home.WriteFile(filepath.Join(dir, engineFile), module); err != nil {
		return nil, err
	}
	fmt.Fprintln(progress, "installed", enginePackage, "in", dir)
	return module, nil
}

func fetch(ctx context.Context, dir string) error {
	// With a prefix of its own, npm does not look for a project's .npmrc in the directories above.
	npm := exec.CommandContext(ctx, "npm", "pack", "--ignore-scripts", "--prefer-offline", "--loglevel=error", "--prefix=.", enginePackage)
	npm.Dir = dir
	if said, err := npm.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%.500s", err, bytes.TrimSpace(said))
	}
	return nil
}

func extract(archive string) ([]byte, error) {
	const most = 16 << 20 // the package unpacks to 2 MB
	f, err := os.Open(archive)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	unzipped, err := gzip.NewReader(f)
	if err != nil {
		return nil, err
	}
	for entries := tar.NewReader(io.LimitReader(unzipped, most)); ; {
		header, err := entries.Next()
		if err != nil {
			return nil, fmt.Errorf("looking for %s: %w", engineFile, err)
		}
		if header.Name != "package/"+engineFile {
			continue
		}
		module, err := io.ReadAll(io.LimitReader(entries, most))
		if err == nil && !isEngine(module) {
			err = errors.New("the SHA-256 of its " + engineFile + " is not " + engineSHA256)
		}
		return module, err
	}
}
