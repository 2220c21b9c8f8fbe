// Package sealed keeps other modules from implementing brig's interfaces, so that methods can be added.
package sealed

// Interface is embedded in each public interface.
type Interface interface{ brigOnly() }

// Type is embedded in each implementation.
type Type struct{}

func (Type) brigOnly() {}
