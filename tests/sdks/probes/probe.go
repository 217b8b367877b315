// probe.py, in Go.
package main

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"bus-middleware/busmw"
)

var holding atomic.Int32

func handler(name string) busmw.Handler {
	return func(ctx context.Context, call *busmw.Call) (busmw.Result, error) {
		params := call.Params()
		switch trail, relayed := params["trail"].([]any); {
		case params.Text("refuse") == name:
			return busmw.Block("refused by " + name), nil
		case relayed && !call.Rewrote:
			params["trail"], params[name] = append(trail, name), strings.Split(busmw.Traceparent(ctx)+"-", "-")[1]
			return busmw.SetParams(params), nil
		case params["fail"] != nil:
			return nil, fmt.Errorf("%v", params["fail"])
		case params["cut"] != nil:
			return busmw.SetParams(busmw.Map{"cut": "a😀"[:3]}), nil
		case params["count"] != nil:
			count, err := call.State().Update(ctx, "count", func(old any) any {
				count, _ := old.(int64)
				return count + 1
			})
			return busmw.Block(fmt.Sprint(count)), err
		case params["inject"] != nil:
			_, err := call.State().Inject(ctx, params.Text("inject"), nil)
			return nil, err
		case params["hold"] != nil && (params["holder"] == nil || params["holder"] == name):
			atOnce := holding.Add(1)
			defer holding.Add(-1)
			for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
				if _, err := os.Stat(params.Text("hold")); err == nil {
					break
				}
			}
			return busmw.Block(fmt.Sprint(atOnce, " at once")), nil
		}
		return nil, nil
	}
}

func main() {
	plugin := busmw.NewPlugin(os.Getenv("PLUGIN"))
	plugin.Concurrency, _ = strconv.Atoi(os.Getenv("CONCURRENCY"))
	budget, _ := time.ParseDuration(os.Getenv("BUDGET_MS") + "ms")
	priority, _ := strconv.Atoi(os.Getenv("PRIORITY"))
	for _, name := range strings.Fields(os.Getenv("HANDLERS")) {
		options := []busmw.Option{busmw.Priority(priority), busmw.Timeout(budget)}
		if name == "shadow" {
			options = append(options, busmw.OnError("log"))
		}
		plugin.On("before_tool_call", name, handler(name), options...)
	}
	if os.Getenv("OBSERVES") != "" {
		plugin.On("after_tool_call", "hang", func(ctx context.Context, _ *busmw.Call) (busmw.Result, error) {
			fmt.Println("hanging")
			<-ctx.Done()
			return nil, nil
		}, busmw.Timeout(10*time.Minute))
	}
	busmw.Main(plugin)
}
