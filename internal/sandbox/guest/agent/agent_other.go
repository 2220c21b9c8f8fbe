//go:build !linux

package agent

import "errors"

func run() error { return errors.New("the agent runs only on Linux: build it with GOOS=linux") }
