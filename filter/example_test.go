package filter_test

import (
	"fmt"
	"log"

	"github.com/ketedb/kete/filter"
)

func Example() {
	router, err := filter.New([]filter.Rule{
		{Queue: "orders.>", Store: "orders"},
		{Queue: "orders.bulk.*", PerDestination: true},
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, name := range []string{"orders.eu", "orders.bulk.7", "mail"} {
		fmt.Println(name, "is in", router.Place(filter.Queue, name).Store)
	}
	// Output:
	// orders.eu is in orders
	// orders.bulk.7 is in queue-orders.bulk.7-aad49b82e4f4e4af438e633f
	// mail is in default
}
