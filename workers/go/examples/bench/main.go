// The worker that `make bench` measures: five date checks in one tier.
package main

import (
	"context"
	"fmt"
	"math"

	"bus-middleware/busmw"
)

const yearMs = 365 * 86_400_000

func date(_ context.Context, call *busmw.Call) (busmw.Result, error) {
	date, ok := call.Params().Map("fields").Number("date")
	if ok && math.Abs(date-float64(call.Now.UnixMilli())) > yearMs {
		return busmw.Block("fields.date is more than a year from now"), nil
	}
	return nil, nil
}

func main() {
	plugin := busmw.NewPlugin("bench")
	for number := 0; number < 5; number++ {
		plugin.On("before_tool_call", fmt.Sprint("date", number), date)
	}
	busmw.Main(plugin)
}
