package busmw

import "time"

// A Map is a JSON object. Its values are nil, bool, string, int64 (uint64 only above that range), float64,
// []any and map[string]any.
type Map map[string]any

// Map returns the object at key, or nil.
func (m Map) Map(key string) Map {
	value, _ := m[key].(map[string]any)
	return value
}

// Text returns the string at key, or "".
func (m Map) Text(key string) string {
	value, _ := m[key].(string)
	return value
}

// Number returns the number at key, whether it came as an integer or not: hosts do not tell 1 from 1.0.
func (m Map) Number(key string) (value float64, ok bool) {
	switch number := m[key].(type) {
	case int64:
		return float64(number), true
	case uint64:
		return float64(number), true
	case float64:
		return number, true
	}
	return 0, false
}

// A Call is one event as one handler sees it. The handler has its own copy, and may edit it.
type Call struct {
	Hook string
	// Event has the hook's fields, under their wire names.
	Event Map
	// EventID is the same for every delivery of one event: a handler that counts, counts by this.
	EventID string
	// Now is the event's time. Use it in place of the clock, so that --now and replay work.
	Now time.Time
	// Rewrote says that this handler's own rewrite is already in the event.
	Rewrote bool

	host []byte
	link *link
}

// Host returns the host's ctx: agentId, sessionKey and so on. If that cannot be decoded it panics, and so fails the call.
func (c *Call) Host() Map {
	host, err := decodeMap(c.host)
	if err != nil {
		panic("the ctx is " + err.Error())
	}
	return host
}

// ToolName is the tool that the event is about, or "".
func (c *Call) ToolName() string { return c.Event.Text("toolName") }

// Params are that tool's arguments.
func (c *Call) Params() Map { return c.Event.Map("params") }

// A Result has the fields of the hook's result, under their wire names. Values of types that a Map does not hold
// are converted as encoding/json would.
type Result map[string]any

// Block refuses a tool call, an install or a message's being written.
func Block(reason string) Result { return Result{"block": true, "blockReason": reason} }

// Cancel refuses an outgoing message.
func Cancel(reason string) Result { return Result{"cancel": true, "cancelReason": reason} }

// SetParams lays params over those of a tool call.
func SetParams(params Map) Result { return Result{"params": params} }

// RequireApproval holds a tool call for a person. The request has a "title" and may have a "description",
// "severity", "timeoutMs" and "timeoutBehavior".
func RequireApproval(request Map) Result { return Result{"requireApproval": request} }
