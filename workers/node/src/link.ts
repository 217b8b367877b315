/** The connection to NATS. It reconnects for ever, and none of the client's errors leave it. */

import { connect, type NatsConnection, type Subscription } from "@nats-io/transport-node";
import { locate } from "./address.js";
import { decode, encode } from "./codec.js";
import { BusError } from "./errors.js";

export const VERSION = 1;
const MAX_EVENT_BYTES = 32 * 1024 * 1024;
const ENVELOPE_BYTES = 16 * 1024;

export class Link {
  private constructor(
    private readonly client: NatsConnection,
    readonly namespace: string,
    readonly plugin: string,
  ) {}

  static async open(plugin: string, url?: string): Promise<Link> {
    const { namespace, options, remedy } = locate(plugin, url);
    try {
      const client = await connect({
        ...options,
        name: `busmw plugin-${plugin}`,
        timeout: 3000,
        maxReconnectAttempts: -1,
        reconnectTimeWait: 50,
        pingInterval: 1000,
        ignoreAuthErrorAbort: true,
        noAsyncTraces: true,
      });
      return new Link(client, namespace, plugin);
    } catch (error) {
      const why = (error as Error).message || "no answer";
      throw new BusError(`cannot reach NATS at ${options.servers} (${why}): ${remedy}`, "unavailable");
    }
  }

  get maxResultBytes(): number {
    return Math.min(MAX_EVENT_BYTES, (this.client.info?.max_payload ?? Infinity) - ENVELOPE_BYTES);
  }

  /** Resolves once the server knows. */
  async subscribe(subject: string, receive: (data: Uint8Array) => void, queue?: string): Promise<Subscription> {
    let denial: Error | undefined;
    const subscription = this.client.subscribe(`${this.namespace}.${subject}`, {
      queue,
      callback: (error, message) => void (error ? (denial = error) : receive(message.data)),
    });
    await this.client.flush();
    if (denial) throw new BusError(`these credentials are for another role: ${denial.message}`);
    return subscription;
  }

  /** What cannot be sent now is lost, as it might be on the way; the coordinator then asks again. */
  send(subject: string, body: object): void {
    try {
      this.client.publish(`${this.namespace}.${subject}`, encode(body));
    } catch (error) {
      console.error(`busmw: an answer was lost: ${error}`);
    }
  }

  /** Asks the service as this plugin, and throws any error that it replies with. */
  async ask(verb: string, body: object, timeout = 5000): Promise<Record<string, unknown>> {
    const data = encode({ v: VERSION, ...body });
    if (data.length > this.maxResultBytes) throw new BusError("the request is past the server's limit", "limit");
    const message = await this.client
      .request(`${this.namespace}.plugin.${this.plugin}.${verb}`, data, { timeout })
      .catch((error: Error) => {
        if (/permissions violation/i.test(error.message)) {
          throw new BusError(`these credentials are for another role: ${error.message}`);
        }
        throw new BusError(`no service answered (${error.message}): start \`busmw up\` or \`serve\``, "unavailable");
      });
    const reply = decode(message.data) as Record<string, unknown> | null;
    if (reply?.v !== VERSION) throw new BusError(`the service does not speak protocol version ${VERSION}`);
    if (typeof reply.error === "string") throw new BusError(reply.error, reply.errorKind as string);
    return reply;
  }

  /** Waits for the server, but not for one that is away. */
  async patiently(work: (client: NatsConnection) => Promise<unknown>): Promise<void> {
    let timer;
    await Promise.race([work(this.client).catch(() => {}), new Promise((done) => (timer = setTimeout(done, 2000)))]);
    clearTimeout(timer);
  }

  async close(): Promise<void> {
    await this.patiently((client) => client.flush());
    await this.client.close();
  }
}
