/** Every error of this package. Its message is one line. */
export class BusError extends Error {
  override name = "BusError";

  /** Of the kinds, only "unavailable" may pass by itself. */
  constructor(
    message: string,
    readonly kind = "request",
  ) {
    super(message);
  }
}

export function isUnavailable(error: unknown): boolean {
  return error instanceof BusError && error.kind === "unavailable";
}
