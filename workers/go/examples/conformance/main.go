// The test plugin of `busmw conformance`, as docs/protocol.md describes it.
package main

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"bus-middleware/busmw"
)

var (
	mu    sync.Mutex
	notes []string
)

// A handler is its name.
type handler string

func (name handler) note(_ context.Context, call *busmw.Call, what string) error {
	mu.Lock()
	defer mu.Unlock()
	notes = append(notes, call.EventID+" "+string(name)+" "+what)
	return nil
}

func (name handler) obey(ctx context.Context, call *busmw.Call) (busmw.Result, error) {
	order := call.Params().Map(string(name))
	if order == nil {
		return nil, nil
	}
	name.note(ctx, call, "started")
	if ms, ok := order.Number("sleepMs"); ok {
		select {
		case <-time.After(time.Duration(ms) * time.Millisecond):
		case <-ctx.Done():
			name.note(ctx, call, "cancelled")
			return nil, ctx.Err()
		}
	}
	switch order.Text("do") {
	case "fail":
		return nil, errors.New("told to fail")
	case "echo":
		return busmw.SetParams(call.Params()), nil
	case "erase":
		delete(call.Params(), "value")
	case "fill":
		size, _ := order.Number("size")
		return busmw.SetParams(busmw.Map{"text": strings.Repeat("x", int(size))}), nil
	case "context":
		return busmw.SetParams(busmw.Map{
			"eventId": call.EventID, "now": call.Now.UnixMilli(), "rewrote": call.Rewrote, "agentId": call.Host()["agentId"],
		}), nil
	case "notes":
		mu.Lock()
		defer mu.Unlock()
		return busmw.SetParams(busmw.Map{"notes": append([]string{}, notes...)}), nil
	case "count":
		count, err := call.State().Update(ctx, "count", func(old any) any {
			count, _ := old.(int64)
			return count + 1
		})
		return busmw.SetParams(busmw.Map{"count": count}), err
	case "ask":
		return busmw.RequireApproval(busmw.Map{"title": "Go on?"}), nil
	}
	return nil, nil
}

func main() {
	plugin := busmw.NewPlugin("conformance")
	for _, tier := range []struct {
		handler
		priority int
	}{{"a", 1}, {"b", 1}, {"c", 0}} {
		plugin.On("before_tool_call", string(tier.handler), tier.obey, busmw.Priority(tier.priority), busmw.OnResolution(tier.note))
	}
	busmw.Main(plugin)
}
