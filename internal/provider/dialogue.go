package provider

// Kill ends a program. Its run still gives a result.
type Kill func()

// A Killer is a Live.Stdin that may have to end its program. The engine gives it the means.
type Killer interface{ UseKill(Kill) }

// TryWrite writes as much of p to a program's stdin as it can without waiting, and returns how much.
type TryWrite func(p []byte) int

// A Shortcutter is a Command.Stdin that answers what its program prints. A provider that can offers it a
// way around Read, which spares each answer a switch of goroutines. To keep the order, it takes that way
// only while a Read of it is waiting.
type Shortcutter interface{ UseShortcut(TryWrite) }
