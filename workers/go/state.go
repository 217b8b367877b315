package busmw

import (
	"context"
	"errors"
)

// State is a plugin's values in one session. The service keeps them, so every replica sees the same.
type State struct{ call *Call }

// State returns the plugin's state in the event's session.
func (c *Call) State() State { return State{c} }

// Get returns the value at key, or nil.
func (s State) Get(ctx context.Context, key string) (any, error) {
	held, err := s.request(ctx, "get", Map{"key": key})
	return held["value"], err
}

// Set writes the value at key; nil removes it.
func (s State) Set(ctx context.Context, key string, value any) error {
	_, err := s.Update(ctx, key, func(any) any { return value })
	return err
}

// Update changes a value atomically, and returns the new one. change runs again whenever another replica wrote first.
func (s State) Update(ctx context.Context, key string, change func(old any) any) (any, error) {
	held, err := s.request(ctx, "get", Map{"key": key})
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

func (s State) request(ctx context.Context, op string, body Map) (Map, error) {
	call := s.call
	session := firstOf(call.Host.Text("sessionKey"), call.Host.Text("sessionId"))
	if session == "" {
		return nil, errors.New("state needs a session, and this ctx has no sessionKey or sessionId")
	}
	body["op"], body["session"] = op, session
	body["hook"], body["eventId"], body["now"] = call.Hook, call.EventID, call.Now.UnixMilli()
	return call.link.ask(ctx, "state", body)
}
