//go:build embedwasm

package wasm

import _ "embed"

// embedded is the JavaScript engine, which "brig setup wasm --copy-to" puts here before a release is built.
//
//go:embed quickjs.wasm
var embedded []byte
