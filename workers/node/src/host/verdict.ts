import { BusError } from "../errors.js";

export type Json = Record<string, any>;

export interface Verdict {
  outcome: "allow" | "block" | "ask" | "handled";
  /** What the handlers have rewritten. */
  result: Json;
  reason?: string;
  warnings?: string[];
  /** Absent if the bus gave no verdict. */
  id?: string;
  approval?: { id: string; token: string; expiresAt: number };
}

/** A call was not run, or a text is withheld. The message is meant for the model. */
export class Refused extends BusError {
  override name = "Refused";

  constructor(message: string) {
    super(message, "refused");
  }
}

/** Turns whatever goes wrong in a check into a refusal that starts with `effect`. */
export async function refusing<Value>(effect: string, check: () => Promise<Value>): Promise<Value> {
  try {
    return await check();
  } catch (error) {
    if (error instanceof Refused) throw error;
    // Any other error may come from the tool's own objects, and quote them.
    throw new Refused(`${effect}: ${error instanceof BusError ? error.message : (error as Error)?.name}`);
  }
}
