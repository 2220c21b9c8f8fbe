package budget

import "github.com/pbnjay/memory"

// unseen is the budget of a machine that does not say what is free. A quarter is left to all else.
func unseen(descriptors int64) (total Amount, look func() Amount) {
	total = Amount{int64(memory.TotalMemory()), descriptors}
	return total, func() Amount { return Amount{total.Memory / 4 * 3, descriptors / 4 * 3} }
}
