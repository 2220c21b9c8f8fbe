package main

// The built-in engine serves JavaScript in roots that have no Node, and strips TypeScript in those that do.
import _ "github.com/brig-sandbox/brig/internal/sandbox/jsengine"
