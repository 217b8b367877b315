/** Makes a call's trace context the active one, for programs that have OpenTelemetry. */

import { createRequire } from "node:module";

let otel: typeof import("@opentelemetry/api") | undefined;
try {
  otel = createRequire(import.meta.url)("@opentelemetry/api");
} catch {
  // It is optional.
}

export function underTrace<Result>(traceparent: string, work: () => Result): Result {
  if (!otel) return work();
  const [, traceId, spanId, flags] = traceparent.split("-");
  const parent = { traceId, spanId, traceFlags: parseInt(flags, 16), isRemote: true };
  return otel.context.with(otel.trace.setSpanContext(otel.ROOT_CONTEXT, parent), work);
}
