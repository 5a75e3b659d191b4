package cart

import "example.com/ledger"

// Checkout spends its time in another module.
func Checkout() int {
	return ledger.Balance(5000) + 1
}
