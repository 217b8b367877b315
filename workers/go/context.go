package busmw

import (
	"context"
	"sync"
	"time"
)

type traceKey struct{}

// Traceparent returns the W3C trace context of the handler's call, or "" if the event is not traced. For
// OpenTelemetry, give it to propagation.TraceContext{}.Extract under the key "traceparent".
func Traceparent(ctx context.Context) string {
	traceparent, _ := ctx.Value(traceKey{}).(string)
	return traceparent
}

// A budgetContext is context.WithDeadline, made only once a handler looks at it: most never do, and so need no timer.
type budgetContext struct {
	deadline    time.Time
	traceparent string

	mu     sync.Mutex
	ended  bool
	made   context.Context
	cancel context.CancelFunc
}

func (c *budgetContext) Deadline() (time.Time, bool) { return c.deadline, true }
func (c *budgetContext) Done() <-chan struct{}       { return c.inner().Done() }
func (c *budgetContext) Err() error                  { return c.inner().Err() }

func (c *budgetContext) Value(key any) any {
	if key == (traceKey{}) {
		return c.traceparent
	}
	return c.inner().Value(key)
}

func (c *budgetContext) inner() context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.made == nil {
		c.made, c.cancel = context.WithDeadline(context.Background(), c.deadline)
		if c.ended {
			c.cancel()
		}
	}
	return c.made
}

func (c *budgetContext) end() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ended = true
	if c.made != nil {
		c.cancel()
	}
}
