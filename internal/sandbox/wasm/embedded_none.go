//go:build !embedwasm

package wasm

var embedded []byte
