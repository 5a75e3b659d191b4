package ledger

import (
	"sort"
	"strconv"
)

// Balance spends its time in the standard library.
func Balance(orders int) int {
	items := make([]string, orders)
	for order := range items {
		items[order] = strconv.Itoa(order * 7919 % orders)
	}
	sort.Strings(items)
	return len(items[0])
}
