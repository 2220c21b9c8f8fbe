package subprocess

import "errors"

// Pause has no counterpart in Windows's documented calls.
func (*Worker) Pause(bool) error { return errors.ErrUnsupported }
