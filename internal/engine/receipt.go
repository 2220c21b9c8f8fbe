package engine

// ReceiptConfig says how results are signed.
type ReceiptConfig struct{}

// A chain is the receipts of one session.
type chain struct{}

// seal signs the outcome, as the next link of c where the job belongs to a session.
func (e *Engine) seal(*job, *outcome, *chain) error { return nil }

func (e *Engine) publicKey() string { return "" }

func (e *Engine) closeReceipts() error { return nil }
