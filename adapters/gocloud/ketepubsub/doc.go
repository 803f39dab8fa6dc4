// Package ketepubsub is a driver for gocloud.dev/pubsub that keeps its messages
// in a kete directory. It needs no server.
//
// # URLs
//
// Importing the package registers the scheme "kete" with pubsub.OpenTopic and
// pubsub.OpenSubscription:
//
//	kete:///var/lib/app?topic=orders                       a Topic
//	kete:///var/lib/app?topic=orders&subscription=billing  a Subscription to it
//	kete:///var/lib/app?queue=jobs                         a queue, as either
//	kete://./data?queue=jobs                               a relative directory
//
// Opening makes what does not exist yet. All that is open in one directory
// shares one engine, which closes with the last Shutdown. One process at a time
// can have a directory open.
//
// A program that has an engine of its own uses [OpenTopic], [OpenQueueTopic]
// and [OpenSubscription] instead.
//
// # Delivery
//
// Delivery is at least once. Send returns once the message is confirmed, and
// concurrent calls share a sync. A topic gives a message to the subscriptions
// that it has at that moment, open or not, and drops it if there is none.
//
// There is no ack deadline: a message is delivered again after Nack, after the
// Shutdown of the Subscription that has it, or after a restart. Ack does not
// wait for the disk, so a crash may bring back the last messages acknowledged.
// A damaged message is logged and skipped, and stays pending.
//
// Metadata is stored as headers. Of a key that repeats, Metadata has the last value.
//
// # As
//
// Pass a pointer to one of these types:
//
//   - Topic: *mstore.Topic or *mstore.Queue, whichever it sends to
//   - Subscription: *mstore.Queue
//   - Topic and Subscription, if opened by URL: *mstore.Engine, which is not yours to close
//   - Message.BeforeSend: *mstore.Message, whose fields may be changed
//   - Message.AfterSend: mstore.ID, if the message went to a queue
//   - Message: mstore.Delivery
//
// Errors wrap those of mstore, for errors.Is.
package ketepubsub
