/** Where a paused call's ticket waits. It cannot go in the messages, which a browser may read and change. */

import { mkdir, readdir, readFile, stat, unlink, utimes, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { defaultHome } from "../shared/client.js";

export interface TicketStore {
  /** `expiresAt` is in milliseconds since 1970. The ticket is of no use after it. */
  put(key: string, ticket: string, expiresAt: number): Promise<unknown>;
  /** Removes the ticket and gives it. */
  take(key: string): Promise<string | null | undefined>;
}

/** An expired ticket is kept this long, so that a late answer is told why it failed. */
const KEPT_MS = 3_600_000;

const folder = () => join(defaultHome(), "tickets");

/** A file each, whose time of change is its expiry. */
export const ticketFiles: TicketStore = {
  async put(key, ticket, expiresAt) {
    await mkdir(folder(), { recursive: true, mode: 0o700 });
    await writeFile(join(folder(), key), ticket, { mode: 0o600 });
    await utimes(join(folder(), key), new Date(), new Date(expiresAt));
    // Another process may remove the same file.
    await Promise.allSettled((await readdir(folder())).map((name) => removeIfExpired(join(folder(), name))));
  },

  async take(key) {
    try {
      const ticket = await readFile(join(folder(), key), "utf8");
      await unlink(join(folder(), key));
      return ticket;
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === "ENOENT") return undefined;
      throw error;
    }
  },
};

async function removeIfExpired(path: string): Promise<void> {
  if ((await stat(path)).mtimeMs < Date.now() - KEPT_MS) await unlink(path);
}
