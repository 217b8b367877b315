// The other end of blocking.js.

import { parentPort, workerData } from "node:worker_threads";
import { Client } from "./client.js";

const client = new Client(workerData.home);

function raise(flag) {
  Atomics.store(flag, 0, 1);
  Atomics.notify(flag, 0);
}

parentPort.on("message", async ({ hook, body, timeoutMs, port, done }) => {
  port.postMessage(await client.emit(hook, JSON.parse(body), timeoutMs));
  raise(done);
});
raise(workerData.started);
