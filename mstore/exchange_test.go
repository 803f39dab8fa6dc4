package mstore_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ketedb/kete/mstore"
)

func (f *fixture) exchange(name string, kind mstore.ExchangeKind) *mstore.Exchange {
	f.t.Helper()
	x, err := f.DeclareExchange(name, &mstore.ExchangeOptions{Kind: kind})
	require.NoError(f.t, err)
	return x
}

func TestBadExchangeInputIsRefusedAndWritesNothing(t *testing.T) {
	f, other := newFixture(t), newFixture(t)
	x, deleted, gone := f.exchange("x", mstore.DirectExchange), f.exchange("deleted", mstore.DirectExchange), f.declare("gone")
	require.NoError(t, errors.Join(x.Bind(f.q, "k", nil), deleted.Delete(t.Context()), gone.Delete(t.Context())))
	foreign := other.exchange("x", mstore.FanoutExchange)

	declare := func(name string, o mstore.ExchangeOptions) func() error {
		return func() error { return errorOf(f.DeclareExchange(name, &o)) }
	}
	bind := func(x *mstore.Exchange, q *mstore.Queue, key string, o *mstore.BindingOptions) func() error {
		return func() error { return x.Bind(q, key, o) }
	}
	send := func(to mstore.Routing) func() error {
		return func() error { return f.trySend(textMessage("m"), f.q, to) }
	}
	attributes := map[string]string{"k": "v"}
	f.requireRefused(map[string]refusal{
		"empty name":                     {mstore.ErrInvalid, declare("", mstore.ExchangeOptions{})},
		"overlong name":                  {mstore.ErrTooLarge, declare(overlongName, mstore.ExchangeOptions{})},
		"unknown kind":                   {mstore.ErrInvalid, declare("new", mstore.ExchangeOptions{Kind: 3})},
		"overlong attributes":            {mstore.ErrTooLarge, declare("new", mstore.ExchangeOptions{Attributes: overlongAttributes})},
		"again of another kind":          {mstore.ErrConflict, declare("x", mstore.ExchangeOptions{Kind: mstore.TopicExchange})},
		"again as transient":             {mstore.ErrConflict, declare("x", mstore.ExchangeOptions{Transient: true})},
		"again with attributes":          {mstore.ErrConflict, declare("x", mstore.ExchangeOptions{Attributes: attributes})},
		"unknown exchange":               {mstore.ErrNotFound, func() error { return errorOf(f.Exchange("deleted")) }},
		"deleting twice":                 {mstore.ErrNotFound, func() error { return deleted.Delete(t.Context()) }},
		"binding to nil":                 {mstore.ErrInvalid, bind(x, nil, "k", nil)},
		"binding to a deleted queue":     {mstore.ErrNotFound, bind(x, gone, "k", nil)},
		"binding of a deleted exchange":  {mstore.ErrNotFound, bind(deleted, f.q, "k", nil)},
		"binding to another engine":      {mstore.ErrInvalid, bind(x, other.q, "k", nil)},
		"overlong binding key":           {mstore.ErrTooLarge, bind(x, f.q, overlongName, nil)},
		"overlong binding attributes":    {mstore.ErrTooLarge, bind(x, f.q, "new", &mstore.BindingOptions{Attributes: overlongAttributes})},
		"binding again as transient":     {mstore.ErrConflict, bind(x, f.q, "k", &mstore.BindingOptions{Transient: true})},
		"binding again with attributes":  {mstore.ErrConflict, bind(x, f.q, "k", &mstore.BindingOptions{Attributes: attributes})},
		"unbinding what is not bound":    {mstore.ErrNotFound, func() error { return x.Unbind(f.q, "other") }},
		"overlong routing key":           {mstore.ErrTooLarge, send(x.Route(overlongName))},
		"routing of a deleted exchange":  {mstore.ErrNotFound, send(deleted.Route("k"))},
		"routing of another engine":      {mstore.ErrInvalid, send(foreign.Route("k"))},
		"routing that no exchange chose": {mstore.ErrInvalid, send(mstore.Routing{})},
	})
}

func TestExchangeGivesEachMatchingQueueOneCopy(t *testing.T) {
	bindings := map[string][]string{"exact": {"eu.order"}, "star": {"*.order"}, "twice": {"#", "eu.#"}, "other": {"us.order"}}
	for kind, want := range map[mstore.ExchangeKind][]string{
		mstore.DirectExchange: {"exact"},
		mstore.FanoutExchange: {"exact", "star", "twice", "other"},
		mstore.TopicExchange:  {"exact", "star", "twice"},
	} {
		t.Run(kind.String(), func(t *testing.T) {
			f := newFixture(t)
			for name, keys := range bindings {
				for _, key := range keys {
					require.NoError(t, f.exchange("x", kind).Bind(f.declare(name), key, nil))
				}
			}
			f = f.afterPowerCut()
			n, err := f.exchange("x", kind).Publish(t.Context(), "eu.order", textMessage("m"))
			require.NoError(t, err)
			require.Len(t, want, n)
			for _, name := range want {
				require.Equal(t, []string{"m"}, bodiesOf(t, f.declare(name)), name)
			}
		})
	}
}

func TestUnroutableMessageIsToldAndNotStored(t *testing.T) {
	f := newFixture(t)
	x := f.exchange("x", mstore.DirectExchange)
	require.NoError(t, x.Bind(f.q, "k", nil))
	before := f.disk.Mutations()
	n, err := x.Publish(t.Context(), "other", textMessage("m"))
	require.NoError(t, err)
	require.Zero(t, n)
	require.Equal(t, before, f.disk.Mutations())
}

func TestRoutingSkipsAQueueThatWasDeletedSince(t *testing.T) {
	f := newFixture(t)
	x, gone := f.exchange("x", mstore.FanoutExchange), f.declare("gone")
	require.NoError(t, errors.Join(x.Bind(f.q, "", nil), x.Bind(gone, "", nil)))
	routing := x.Route("")
	require.NoError(t, gone.Delete(t.Context()))
	successor := f.declare("gone")

	f.send(textMessage("m"), routing)
	require.Equal(t, []string{"m"}, f.bodies())
	require.Zero(t, successor.Len())
	require.Len(t, f.afterKill().exchange("x", mstore.FanoutExchange).Bindings(), 1, "the successor has inherited the binding")
}
