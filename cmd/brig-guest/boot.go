package main

import _ "github.com/brig-sandbox/brig/internal/sandbox/guest/boot" // process 1 under runsc, Docker and QEMU
