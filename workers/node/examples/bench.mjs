// The worker that `make bench` measures: five date checks in one tier.
import { definePluginEntry } from "bus-middleware";

const YEAR_MS = 365 * 86_400_000;

function date(event, ctx) {
  const date = event.params.fields?.date;
  if (typeof date === "number" && Math.abs(date - ctx.now.getTime()) > YEAR_MS) {
    return { block: true, blockReason: "fields.date is more than a year from now" };
  }
}

export default definePluginEntry({
  id: "bench",
  register(api) {
    for (let number = 0; number < 5; number++) api.on("before_tool_call", date, { name: `date${number}` });
  },
});
