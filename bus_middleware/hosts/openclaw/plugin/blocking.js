// For the synchronous hooks: a thread talks to the bus while the gateway's own stands still.

import { MessageChannel, receiveMessageOnPort, Worker } from "node:worker_threads";
import { unchecked } from "./client.js";

/** A new thread's time to load, which is not taken from its first event's. */
const START_MS = 5000;
/** The thread keeps the deadline itself, and knows better what went wrong. */
const GRACE_MS = 200;

const flag = () => new Int32Array(new SharedArrayBuffer(4));

export class BlockingClient {
  #home;
  #thread;

  constructor(home) {
    this.#home = home;
  }

  /** `script` is thread.js of the calling copy of the plugin: OpenClaw deletes the files of copies that it unloads. */
  emit(hook, body, timeoutMs, script) {
    this.#thread ??= this.#start(script);
    // Each event has a channel of its own, so a late verdict is never taken for another's.
    const { port1, port2: port } = new MessageChannel();
    const done = flag();
    this.#thread.postMessage({ hook, body: JSON.stringify(body), timeoutMs, port, done }, [port]);
    Atomics.wait(done, 0, 0, timeoutMs + GRACE_MS);
    const verdict = receiveMessageOnPort(port1)?.message;
    port1.close();
    return verdict ?? unchecked(hook, `the bus gave no answer in ${timeoutMs} ms`);
  }

  close() {
    this.#thread?.terminate();
  }

  #start(script) {
    const started = flag();
    const thread = new Worker(script, { workerData: { home: this.#home, started }, execArgv: [] });
    thread.on("error", () => {}).on("exit", () => (this.#thread = undefined));
    thread.unref();
    Atomics.wait(started, 0, 0, START_MS);
    return thread;
  }
}
