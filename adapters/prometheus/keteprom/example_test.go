package keteprom_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ketedb/kete/adapters/prometheus/keteprom"
	"github.com/ketedb/kete/mstore"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleNewCollector() {
	dir, err := os.MkdirTemp("", "kete")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()
	engine, err := mstore.Open(dir, nil)
	check(err)
	orders, err := engine.DeclareQueue("orders", nil)
	check(err)
	_, err = orders.Publish(context.Background(), mstore.Message{Body: []byte("order 1")})
	check(err)

	registry := prometheus.NewRegistry() // serve it with promhttp.HandlerFor
	registry.MustRegister(keteprom.NewCollector(func() *mstore.Engine { return engine }, nil))

	families, err := registry.Gather()
	check(err)
	for _, f := range families {
		if f.GetName() == "kete_queue_messages" {
			for _, m := range f.GetMetric() {
				fmt.Println(m.GetLabel()[0].GetValue(), m.GetGauge().GetValue())
			}
		}
	}
	check(engine.Close())
	// Output:
	// %other 0
	// orders 1
}
