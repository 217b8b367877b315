package busmw

import (
	"context"
	"errors"
	"time"
)

// State is a plugin's values in one session. The service keeps them, so every replica sees the same.
type State struct {
	call    *Call
	session string
}

// State returns the plugin's state in the event's session.
func (c *Call) State() State {
	host := c.Host()
	return State{c, firstOf(host.Text("sessionKey"), host.Text("sessionId"))}
}

// Get returns the value at key, or nil.
func (s State) Get(ctx context.Context, key string) (any, error) {
	held, err := s.read(ctx, key)
	return held["value"], err
}

// Set writes the value at key; nil removes it.
func (s State) Set(ctx context.Context, key string, value any) error {
	_, err := s.Update(ctx, key, func(any) any { return value })
	return err
}

// Update changes a value atomically, and returns the new one. change runs again whenever another replica wrote first.
func (s State) Update(ctx context.Context, key string, change func(old any) any) (any, error) {
	release, err := s.takeTurn(ctx, key)
	if err != nil {
		return nil, err
	}
	defer release()
	held, err := s.read(ctx, key)
	for err == nil && held["swapped"] != true {
		held, err = s.request(ctx, "swap", Map{"key": key, "value": change(held["value"]), "revision": held["revision"]})
	}
	return held["value"], err
}

// Inject queues text for the session's next turn, and reports whether it was queued.
// options may have an "idempotencyKey", a "ttlMs" and a "placement".
func (s State) Inject(ctx context.Context, text string, options Map) (bool, error) {
	reply, err := s.request(ctx, "inject", with(options, "text", text))
	return reply["enqueued"] == true, err
}

// takeTurn makes this replica's updates of one key take turns: racing, each would retry once for every other.
func (s State) takeTurn(ctx context.Context, key string) (release func(), err error) {
	turns, place, mine := &s.call.link.turns, [2]string{s.session, key}, make(chan struct{})
	for {
		other, taken := turns.LoadOrStore(place, mine)
		if !taken {
			return func() { turns.Delete(place); close(mine) }, nil
		}
		select {
		case <-other.(chan struct{}):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// read outlasts a service's restart. A write cannot be repeated like this, since it may have been made.
func (s State) read(ctx context.Context, key string) (Map, error) {
	for end := time.Now().Add(time.Second); ; time.Sleep(100 * time.Millisecond) {
		last := time.Now().After(end)
		held, err := s.request(ctx, "get", Map{"key": key})
		if last || !errors.Is(err, ErrUnavailable) || ctx.Err() != nil {
			return held, err
		}
	}
}

func (s State) request(ctx context.Context, op string, body Map) (Map, error) {
	call := s.call
	if s.session == "" {
		return nil, errors.New("state belongs to a session, and this event's ctx has no sessionKey or sessionId")
	}
	body["op"], body["session"] = op, s.session
	body["hook"], body["eventId"], body["now"] = call.Hook, call.EventID, call.Now.UnixMilli()
	return call.link.ask(ctx, "state", body)
}
