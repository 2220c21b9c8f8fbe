#!/usr/bin/env bash
# Usage: test-packages.sh DIR
# Installs the packages in empty projects under DIR, and runs the documentation's snippets there.
set -euo pipefail
sdk=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1"/{bin,node,wheel,git,repo/sdk}
cd "$1"
unset BRIG_URL BRIG_TOKEN BRIG_PUBLIC_KEY BRIG_BINARY
export BRIG_HOME=$PWD/home
os=$(go env GOOS) arch=$(go env GOARCH)
ln -s "$BRIG_TEST_BIN"/{brig,brig-guest} bin
(cd "$BRIG_TEST_REPO" && bash internal/release/notices.sh "$os" "$arch") >bin/NOTICES
bash "$sdk/package.sh" dist "$os/$arch" bin

# snippets FENCE SUFFIX PACKAGE COMMAND: each snippet prints 42 last.
snippets() {
	awk -v fence="\`\`\`$1" -v suffix="$2" '/^```/ { file = ($0 == fence) ? "snippet" ++n suffix : ""; next } file { print >file }' \
		"$sdk/$3/README.md" "$BRIG_TEST_REPO/docs/how-to/sdks.md"
	for snippet in snippet*"$2"; do
		said=$("$4" "$snippet")
		[[ $said == *42 ]] || { echo "$PWD/$snippet printed: $said" && return 1; }
	done
	echo "${PWD##*/}: $(echo snippet*) ran"
}

cd node
echo '{"private": true}' >package.json
npm install --offline --no-audit --no-fund --loglevel error ../dist/*.tgz
snippets js .mjs typescript node
node_modules/.bin/brig --version
cmp ../bin/NOTICES node_modules/brig-sandbox/bin/NOTICES

cd ../wheel
"$UV" venv --quiet
"$UV" pip install --quiet --python .venv ../dist/*.whl
snippets python .py python .venv/bin/python
.venv/bin/brig --version
cmp ../bin/NOTICES .venv/lib/python*/site-packages/brig/NOTICES

cd ../repo
cp -r "$sdk/python" sdk
git init --quiet . && git add . && git -c user.name=test -c user.email=test@localhost commit --quiet -m test
cd ../git
"$UV" venv --quiet
"$UV" pip install --quiet --python .venv "git+file://${PWD%/*}/repo#subdirectory=sdk/python"
PATH=$BRIG_TEST_BIN:$PATH snippets python .py python .venv/bin/python
