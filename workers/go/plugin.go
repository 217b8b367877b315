// Package busmw serves handlers written in Go as a bus-middleware worker.
//
//	plugin := busmw.NewPlugin("fraud")
//	plugin.On("before_tool_call", "limit", func(ctx context.Context, call *busmw.Call) (busmw.Result, error) {
//		if amount, _ := call.Params().Number("amount"); amount > 1000 {
//			return busmw.Block("amount is over 1000"), nil
//		}
//		return nil, nil
//	}, busmw.Tools("pay"), busmw.Priority(50))
//	busmw.Main(plugin)
package busmw

import (
	"context"
	"time"
)

// A Handler judges one event. A nil Result is no opinion; an error or a panic is a failure, which refuses the event
// on a guarding hook. Handlers run concurrently. The context ends with the budget, or when the host gives up.
type Handler func(ctx context.Context, call *Call) (Result, error)

// A Plugin is a named set of handlers. It must not change once it is served.
type Plugin struct {
	// Version is part of the revision: change it to move all traffic to new code that declares the same handlers.
	Version string
	// Concurrency caps the calls that one replica runs at once. More wait in a bounded queue, or go to another replica.
	// Observed events have as many places of their own.
	Concurrency int

	name     string
	specs    []*spec
	handlers map[handlerKey]*spec
}

type handlerKey struct{ hook, name string }

type spec struct {
	Hook      string   `msgpack:"hook"`
	Name      string   `msgpack:"name"`
	Priority  int      `msgpack:"priority"`
	Tools     []string `msgpack:"tools"`
	TimeoutMs *int64   `msgpack:"timeoutMs"`
	OnError   string   `msgpack:"onError,omitempty"`
	OnFailure string   `msgpack:"onFailure,omitempty"`

	handle       Handler
	onResolution func(ctx context.Context, call *Call, resolution string) error
}

// NewPlugin returns a plugin with no handlers. Its name is 1 to 64 letters, digits, - or _.
func NewPlugin(name string) *Plugin {
	return &Plugin{Concurrency: 256, name: name, specs: []*spec{}, handlers: map[handlerKey]*spec{}}
}

// On declares a handler of a hook. Serve reports a bad declaration before it takes any call.
func (p *Plugin) On(hook, name string, handler Handler, options ...Option) {
	s := &spec{Hook: hook, Name: name, handle: handler}
	for _, option := range options {
		option(s)
	}
	p.specs = append(p.specs, s)
	p.handlers[handlerKey{hook, name}] = s
}

// An Option adjusts one handler.
type Option func(*spec)

// Priority sets the handler's tier. Higher goes first; the default is 0.
func Priority(priority int) Option { return func(s *spec) { s.Priority = priority } }

// Tools limits the handler to the tools that match one of the globs, in any letter case.
func Tools(globs ...string) Option { return func(s *spec) { s.Tools = append([]string{}, globs...) } }

// Timeout sets the handler's budget, which the operator can override.
func Timeout(budget time.Duration) Option {
	ms := budget.Milliseconds()
	return func(s *spec) { s.TimeoutMs = &ms }
}

// OnError says what a refusal does: "reject" (the default), "warn" or "log".
func OnError(mode string) Option { return func(s *spec) { s.OnError = mode } }

// OnFailure says what follows a failure: "block" (the default on guarding hooks) or "skip".
func OnFailure(mode string) Option { return func(s *spec) { s.OnFailure = mode } }

// OnResolution is told, at least once, how each approval that the handler asked for has ended:
// "allow-once", "allow-always", "deny", "timeout" or "cancelled".
func OnResolution(listener func(ctx context.Context, call *Call, resolution string) error) Option {
	return func(s *spec) { s.onResolution = listener }
}
