// The bus's HTTP API. A client opens nothing until it is used, and never keeps the process alive.

import { readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { homedir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { GUARDING, outageReason } from "./catalog.js";
import { isGone, start } from "./detached.js";
import { shorten } from "./shorten.js";

const POLL_S = 50;
const RETRY_MS = 500;
/** A service that says nothing for this long is asked whether it is alive, and has as long again to answer. */
const SILENCE_MS = 3000;
/** The share of a wait that the handlers get. The rest is for their verdict to come back. */
const HANDLERS_SHARE = 0.9;

const NO_OPINION = Object.freeze({ outcome: "allow", result: {} });

/** The verdict on an event that the bus did not decide. `handled` is the hooks with handlers, if that is known. */
export function unchecked(hook, why, handled) {
  const refused = GUARDING.includes(hook) && (handled?.includes(hook) ?? true);
  return { outcome: refused ? "block" : "allow", reason: outageReason(why), result: {}, outage: why };
}

export function defaultHome() {
  const state = process.platform === "darwin" ? "Library/Application Support" : ".local/state";
  return process.env.BUSMW_HOME || join(process.env.XDG_STATE_HOME || join(homedir(), state), "busmw");
}

class StatusError extends Error {
  constructor({ status, text }) {
    super(`the bus answered ${status} ${shorten(text, 300)}`);
    this.status = status;
  }
}

export class Client {
  #home;
  #agents = { "http:": new http.Agent({ keepAlive: true }), "https:": new https.Agent({ keepAlive: true }) };
  /** The last answer to GET /v1/hooks, with its `etag`. */
  #listing;
  /** Whether a long poll is keeping it current. */
  #watching = false;
  #closed = false;
  /** The start of a detached bus that is under way. */
  #starting;

  constructor(home) {
    this.#home = home;
  }

  /** The hooks that have handlers; null unless a complete roster says so. It waits for nothing. */
  handled() {
    if (!process.env.BUSMW_HTTP_URL) return this.#hostFile().hooks ?? null;
    const { complete, hooks } = this.#listing ?? {};
    return complete ? Object.keys(hooks).filter((hook) => hooks[hook].handlers) : null;
  }

  /** The verdict, which is ours if the bus gives none within `timeoutMs`. It never rejects. */
  async emit(hook, { event, ctx, approval }, timeoutMs, signal) {
    const end = performance.now() + timeoutMs;
    try {
      if (this.#isGone()) await this.#start(timeoutMs, signal);
      for (let stale = !this.#watching; ; stale = true) {
        if (stale) await this.refresh({ end, signal });
        const { etag, hooks } = this.#listing;
        const { wanted, conversation, wantsConversation } = hooks[hook];
        if (!wanted) {
          // host.json can be ahead of the poll, in a process that has been busy.
          if (stale || !(this.handled()?.includes(hook) ?? GUARDING.includes(hook))) return NO_OPINION;
          continue;
        }
        const partial = conversation.length > 0 && !wantsConversation;
        const deadlineMs = Math.max(1, Math.floor((end - performance.now()) * HANDLERS_SHARE));
        const body = { event: partial ? without(event, conversation) : event, ctx, approval, deadlineMs };
        const headers = partial ? { "if-match": etag } : {};
        const reply = await this.#request(`/v1/hooks/${hook}`, { body, headers, end, signal });
        if (reply.status !== 412) return parse(reply);
      }
    } catch (error) {
      if (signal?.aborted) return { ...unchecked(hook), reason: "The call was cancelled.", outage: undefined };
      const cutOff = (error.status ?? 503) === 503;
      return unchecked(hook, error.message, cutOff ? this.handled() : null);
    }
  }

  async post(path, body, timeoutMs, options) {
    return parse(await this.#request(path, { body, end: performance.now() + timeoutMs, ...options }));
  }

  /** Fetches the list of hooks, and follows it from then on. */
  async refresh(options) {
    this.#take(await this.#request("/v1/hooks", options));
    if (!this.#watching) this.#watch();
  }

  close() {
    this.#closed = true;
    for (const agent of Object.values(this.#agents)) agent.destroy();
  }

  async #watch() {
    this.#watching = true;
    try {
      for (;;) {
        const headers = { "if-none-match": this.#listing.etag };
        const end = performance.now() + POLL_S * 1000 + SILENCE_MS;
        const reply = await this.#request(`/v1/hooks?wait=${POLL_S}`, { headers, end, background: true });
        if (reply.status !== 304) this.#take(reply);
      }
    } catch {
      this.#watching = false;
    }
    // Synchronous hooks cannot fetch the list for themselves, so it must not wait for the next event.
    while (!this.#watching && !this.#closed) {
      await sleep(RETRY_MS, undefined, { ref: false });
      await this.refresh({ end: performance.now() + SILENCE_MS, background: true }).catch(() => {});
    }
  }

  #isGone() {
    return !process.env.BUSMW_HTTP_URL && isGone(this.#home);
  }

  /** An event that gives up leaves the start to go on. */
  async #start(timeoutMs, signal) {
    this.#starting ??= start(this.#home).finally(() => (this.#starting = undefined));
    const late = sleep(timeoutMs, true, { ref: false, signal });
    if (await Promise.race([this.#starting, late])) throw new Error("the detached bus is still starting");
  }

  #take(reply) {
    this.#listing = { ...parse(reply), etag: reply.etag };
  }

  /** Read at each use, since the port and the token can change. */
  #hostFile() {
    try {
      return JSON.parse(readFileSync(join(this.#home, "host.json"), "utf8")) ?? {};
    } catch {
      return {};
    }
  }

  #locate() {
    const { BUSMW_HTTP_URL, BUSMW_TOKEN } = process.env;
    if (this.#isGone()) throw new Error("the detached bus is not running");
    const { url, token = "" } = BUSMW_HTTP_URL ? { url: BUSMW_HTTP_URL } : this.#hostFile();
    if (!url) throw new Error(`no running bus is named by host.json in ${this.#home}; start the bus with \`busmw up\``);
    return { url: url.replace(/\/$/, ""), token: (BUSMW_TOKEN || token).trim() };
  }

  /** Settles by `end`, a time on `performance.now()`. Giving up closes the connection, which cancels the call. */
  #request(path, options) {
    const { body, headers, end, signal, background } = options;
    return new Promise((resolve, reject) => {
      if (this.#closed) throw new Error("the plugin has been unloaded");
      const { url, token } = this.#locate();
      const target = new URL(url + path);
      const payload = body && Buffer.from(JSON.stringify(body));
      const authority = target.protocol === "https:" && process.env.BUSMW_TLS_CA;
      const request = (target.protocol === "https:" ? https : http).request(target, {
        method: body ? "POST" : "GET",
        headers: { authorization: `Bearer ${token}`, "content-type": "application/json", ...headers },
        agent: this.#agents[target.protocol],
        ...(authority && { ca: readFileSync(authority) }),
        signal,
      });

      let timer;
      const giveUp = () => request.destroy(new Error("it gave no answer in time"));
      const wait = () => {
        const leftMs = end - performance.now();
        timer = leftMs <= SILENCE_MS || background ? setTimeout(giveUp, leftMs) : setTimeout(askIfAlive, SILENCE_MS);
        timer.unref();
      };
      const askIfAlive = () => {
        this.#request("/healthz", { end: Math.min(end, performance.now() + SILENCE_MS), background }).catch(giveUp);
        wait();
      };
      const fail = (error) => {
        // The service may have closed a kept connection just as it was taken up again.
        if (request.reusedSocket && !request.res && error.code === "ECONNRESET") resolve(this.#request(path, options));
        else reject(new Error(`cannot reach the bus at ${target.origin} (${error.message || error.code})`));
      };

      wait();
      if (background) request.on("socket", (socket) => socket.unref());
      request.on("close", () => clearTimeout(timer)).on("error", fail);
      request.on("response", (response) => {
        const chunks = [];
        response.on("data", (chunk) => chunks.push(chunk)).on("error", fail);
        response.on("end", () => {
          resolve({ status: response.statusCode, etag: response.headers.etag, text: Buffer.concat(chunks).toString() });
        });
      });
      request.end(payload);
    });
  }
}

function parse(reply) {
  if (reply.status !== 200) throw new StatusError(reply);
  return JSON.parse(reply.text);
}

function without(event, fields) {
  const kept = Object.fromEntries(Object.entries(event).filter(([field]) => !fields.includes(field)));
  return fields.includes("message") ? { ...kept, message: {} } : kept; // a transcript event must have one
}
