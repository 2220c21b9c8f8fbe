package main

import _ "github.com/brig-sandbox/brig/internal/guest/boot" // process 1 under runsc, Docker and QEMU
