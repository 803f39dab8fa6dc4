package ketepubsub_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"gocloud.dev/pubsub"

	"github.com/ketedb/kete/adapters/gocloud/ketepubsub"
	"github.com/ketedb/kete/mstore"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "kete")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()

	jobs := link(dir, "queue=jobs") // as in kete:///var/lib/app?queue=jobs
	topic, err := pubsub.OpenTopic(ctx, jobs)
	check(err)
	check(topic.Send(ctx, &pubsub.Message{Body: []byte("resize"), Metadata: map[string]string{"width": "640"}}))
	check(topic.Shutdown(ctx)) // closes the directory

	sub, err := pubsub.OpenSubscription(ctx, jobs)
	check(err)
	m, err := sub.Receive(ctx)
	check(err)
	fmt.Println(string(m.Body), m.Metadata)
	m.Ack()
	check(sub.Shutdown(ctx))
	// Output: resize map[width:640]
}

func ExampleOpenTopic() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "kete")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()

	engine, err := mstore.Open(dir, nil)
	check(err)
	orders, err := engine.DeclareTopic("orders", nil)
	check(err)
	billing, err := orders.Subscribe("billing", nil)
	check(err)

	topic, sub := ketepubsub.OpenTopic(orders), ketepubsub.OpenSubscription(billing)
	check(topic.Send(ctx, &pubsub.Message{Body: []byte("order 1")}))
	for range 2 {
		m, err := sub.Receive(ctx)
		check(err)
		var d mstore.Delivery
		m.As(&d)
		fmt.Println(string(m.Body), d.Requeues)
		if d.Requeues == 0 {
			m.Nack()
		} else {
			m.Ack()
		}
	}
	check(sub.Shutdown(ctx))
	check(topic.Shutdown(ctx))
	check(engine.Close())
	// Output:
	// order 1 0
	// order 1 1
}
