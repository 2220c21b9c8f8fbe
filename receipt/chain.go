package receipt

import (
	"fmt"

	"github.com/brig-sandbox/brig"
)

// VerifyChain checks that receipts are the whole of one session, in order, from its first call to its
// closing.
func (k *Keys) VerifyChain(receipts []brig.Receipt) ([]*Record, error) {
	records, err := k.VerifyOpenChain(receipts)
	if err != nil {
		return nil, err
	}
	if n := len(records); n == 0 || records[n-1].Kind != Close {
		return nil, invalid("the chain does not end with the session's closing receipt, so its last calls may be missing")
	}
	return records, nil
}

// VerifyOpenChain is VerifyChain for a session that may still be open. It cannot tell that receipts are
// missing from the end.
func (k *Keys) VerifyOpenChain(receipts []brig.Receipt) ([]*Record, error) {
	records := make([]*Record, len(receipts))
	previous := ""
	for i := range receipts {
		r, err := k.Open(&receipts[i])
		switch {
		case err != nil:
			return nil, fmt.Errorf("%w (receipt %d of %d)", err, i+1, len(receipts))
		case r.Session == nil:
			return nil, invalid("receipt %d belongs to no session", i+1)
		case i > 0 && r.Session.ID != records[0].Session.ID:
			return nil, invalid("receipt %d belongs to another session", i+1)
		case i > 0 && records[i-1].Kind == Close:
			return nil, invalid("receipt %d comes after the closing receipt", i+1)
		case r.Session.Sequence != i:
			return nil, invalid("the receipt with sequence number %d stands where %d belongs: a call is missing, repeated or out of order", r.Session.Sequence, i)
		case r.Session.Previous != previous:
			return nil, invalid("receipt %d does not follow from the one before it", i+1)
		}
		records[i], previous = r, Digest(&receipts[i])
	}
	return records, nil
}
