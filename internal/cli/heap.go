package cli

// ballast is never touched, so it takes no memory. The collector counts it, and so lets that much more garbage
// gather: a daemon's own heap is so small that it would be collected every few requests.
var ballast []byte

func collectSeldom() { ballast = make([]byte, 8<<20) }
