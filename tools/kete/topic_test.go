package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// topicDir has "audit" as a queue and as a subscription of two topics.
func topicDir(t *testing.T) string {
	dir := newDir(t)
	succeed(t, "queued\n", "put", dir, "audit")
	succeed(t, "", "subscribe", dir, "prices", "audit")
	succeed(t, "", "subscribe", dir, "prices", "billing")
	succeed(t, "", "subscribe", dir, "news", "audit")
	succeed(t, "1\n2\n", "put", dir, "prices", "--topic")
	succeed(t, "x\ny\nz\n", "put", dir, "news", "--topic")
	return dir
}

func TestEachSubscriptionIsConsumedOnItsOwn(t *testing.T) {
	dir := topicDir(t)
	assert.Equal(t, "1\n2\n", succeed(t, "", "get", dir, "audit", "--topic", "prices"))
	assert.Empty(t, succeed(t, "", "get", dir, "audit", "--topic", "prices"))
	assert.JSONEq(t, `{"queue": "audit", "topic": "news", "messages": 3}`, succeed(t, "", "purge", dir, "audit", "--topic", "news", "--json"))
	assert.Equal(t, "1\n2\n", succeed(t, "", "get", dir, "billing", "--topic", "prices", "--peek"))
	assert.Equal(t, []string{"queued"}, pending(t, dir, "audit"))
}

func TestPutIntoATopicCountsItsSubscriptions(t *testing.T) {
	assert.JSONEq(t, `{"topic": "prices", "messages": 1, "bytes": 1, "subscriptions": 2}`,
		succeed(t, "3\n", "put", topicDir(t), "prices", "--topic", "--json"))
}

func TestPutSaysThatATopicWithoutSubscriptionsDrops(t *testing.T) {
	dir := newDir(t)
	r := kete(t, "a\n", "put", dir, "t", "--topic")
	assert.Equal(t, exitSuccess, r.status)
	assert.Contains(t, r.stderr, "no subscriptions")
	assert.Contains(t, r.stdout, "dropped")
	assert.JSONEq(t, `{"topic": "t", "messages": 1, "bytes": 1, "subscriptions": 0, "dropped": true}`,
		kete(t, "a\n", "put", dir, "t", "--topic", "--json").stdout)
}

func TestCreatingAQueueNamedAsATopicIsPointedOut(t *testing.T) {
	dir := topicDir(t)
	assert.Contains(t, kete(t, "a\n", "put", dir, "prices").stderr, "for the topic of that name, use --topic")
	succeed(t, "b\n", "put", dir, "prices")
}

func TestSubscribingAgainKeepsTheMessages(t *testing.T) {
	dir := topicDir(t)
	assert.Contains(t, succeed(t, "", "subscribe", dir, "prices", "audit"), "already exists, with 2 messages")
	r := kete(t, "", "subscribe", dir, "prices", "audit", "--prioritized")
	assert.Equal(t, exitFailure, r.status)
	assert.Contains(t, r.stderr, "is not prioritized")
}

func TestUnsubscribingDropsOneSubscription(t *testing.T) {
	dir := topicDir(t)
	assert.JSONEq(t, `{"queue": "audit", "topic": "prices", "created": false, "deleted": true, "messages": 2}`,
		succeed(t, "", "subscribe", dir, "prices", "audit", "--delete", "--json"))
	assert.Len(t, statsOf(t, dir).Queues, 3)
	assert.Len(t, deliveries(t, dir, address{Queue: "billing", Topic: "prices"}), 2)
}

func TestAWrongNameGetsAHintAcrossKinds(t *testing.T) {
	dir := topicDir(t)
	for want, args := range map[string][]string{
		`that is a topic, use --topic "prices" and name a subscription; it has "audit", "billing"`: {"get", dir, "prices"},
		`that is a subscription, use --topic "prices"`:                                             {"purge", dir, "billing"},
		`did you mean the topic "prices"`:                                                          {"get", dir, "prcies"},
		`did you mean the subscription "billing" of topic "prices"`:                                {"get", dir, "biling"},
		`did you mean "prices"?`:                                                                   {"get", dir, "audit", "--topic", "prcies"},
		`did you mean "billing"?`:                                                                  {"subscribe", dir, "prices", "biling", "--delete"},
		`it has "news", "prices"`:                                                                  {"subscribe", dir, "zebra", "audit", "--delete"},
		`that is a subscription of topic "prices"`:                                                 {"get", dir, "prices", "--topic", "billing"},
		"that is a topic, use --topic\n":                                                           {"move", dir, "prices", "--to", "x"},
		"that is a queue":                                                                          {"move", dir, "audit", "--topic", "--to", "x"},
		`name its topic, "prices"`:                                                                 {"move", dir, "billing", "--to", "x"},
	} {
		r := kete(t, "", args...)
		assert.Equal(t, exitFailure, r.status, "%q", args)
		assert.Contains(t, r.stderr, want)
	}
	assert.Len(t, statsOf(t, dir).Topics, 2)
}

func TestCompletionKnowsTopicsStoresAndXIDs(t *testing.T) {
	dir := topicDir(t)
	succeed(t, "", "move", dir, "audit", "--to", "busy")
	prepare(t, dir, "\x00")
	for _, test := range []struct {
		args []string
		want string
	}{
		{[]string{"get", dir, "--topic", ""}, "news\nprices\n"},
		{[]string{"get", "--topic", ""}, ""},
		{[]string{"purge", dir, "--topic", "prices", ""}, "audit\nbilling\n"},
		{[]string{"put", dir, "--topic", "p"}, "prices\n"},
		{[]string{"put", dir, "--topic=false", "a"}, "audit\n"},
		{[]string{"subscribe", dir, ""}, "news\nprices\n"},
		{[]string{"subscribe", dir, "prices", "b"}, "billing\n"},
		{[]string{"move", dir, "--to", ""}, "busy\ndefault\n"},
		{[]string{"prepared", dir, "--commit", ""}, "hex:00\n"},
	} {
		assert.Equal(t, test.want+":4\n", kete(t, "", append([]string{"__complete"}, test.args...)...).stdout, "%q", test.args)
	}
}

func TestSubscribeSaysHowToStartADirectory(t *testing.T) {
	assert.Contains(t, kete(t, "", "subscribe", newDir(t), "t", "s").stderr, "to start one, use 'kete put")
}
