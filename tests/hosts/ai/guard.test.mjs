// What is particular to `ai` and to `connect`. test_guard.py runs it against the scenario's policy.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { mkdtempSync, symlinkSync } from "node:fs";
import { describe, test } from "node:test";
import { createMCPClient } from "@ai-sdk/mcp";
import { Experimental_StdioMCPTransport as Stdio } from "@ai-sdk/mcp/mcp-stdio";
import { jsonSchema, tool, ToolLoopAgent, toolSearch } from "ai";
import { connect, guardTools, Refused } from "bus-middleware";
import { run, scripted } from "./scripted.mjs";

const CARD = "4111 1111 1111 1111";
const inputSchema = jsonSchema({ type: "object" });
const toolOf = (execute, more) => tool({ inputSchema, execute, ...more });
const pay = (amount) => ["pay", { to: "bo", amount }];
const mail = ["mail", { to: "ann@corp.example" }];
const user = (content) => ({ role: "user", content });

class Account {
  #card;
  constructor(card) {
    this.#card = card;
  }
  get card() {
    return this.#card;
  }
  get self() {
    return this;
  }
  get closed() {
    throw new Error("not yet");
  }
  show() {
    return this.#card;
  }
}

function desk(script, more) {
  const done = [];
  const note = toolOf((input) => (done.push(input.amount ?? input.to), "ok"), more);
  return { done, model: scripted([...script, "Done."]), tools: { pay: note, mail: note } };
}

function answering({ parts, messages }, approved) {
  const { approvalId } = parts.find(({ type }) => type === "tool-approval-request");
  const content = [{ type: "tool-approval-response", approvalId, approved }];
  return [user("Go."), ...messages, { role: "tool", content }];
}

function loseTheBus(t) {
  const { BUSMW_HOME } = process.env;
  t.after(() => (process.env.BUSMW_HOME = BUSMW_HOME));
  process.env.BUSMW_HOME = mkdtempSync("home");
}

function ticketMap() {
  const stored = new Map();
  const take = async (key) => [stored.get(key), stored.delete(key)][0];
  return { stored, put: async (key, ticket) => stored.set(key, ticket), take };
}

for (const mode of ["generateText", "streamText"]) {
  const go = (settings, options) => run(mode, guardTools({ messages: [user("Go.")], ...settings }, options));

  describe(mode, () => {
    test("an MCP server's tool is checked, and its result redacted in its own shape", async (t) => {
      const [command, ...args] = JSON.parse(process.env.MCP_SERVER);
      // Discovery gives up on a server that takes a second to start, and the handshake then fails.
      const client = await createMCPClient({
        transport: new Stdio({ command, args }),
        protocolVersionDiscovery: false,
      });
      t.after(() => client.close());
      const { say } = await client.tools();
      const model = scripted([["say", { text: [...CARD].reverse().join("") }], pay(5000), "Done."]);
      const { parts } = await go({ model, tools: { say, pay: say } });
      const { output } = parts.find(({ type }) => type === "tool-result");
      assert.deepEqual(output.structuredContent, { said: "[REDACTED]" });
      assert.match(model.heard, /REDACTED.*at most 1000/);
      assert.doesNotMatch(model.heard, /4111/);
    });

    test("parallel calls get their own verdicts, and a run with no session is one session", async () => {
      const { done, ...settings } = desk([[pay(1), pay(5000)], pay(2), pay(3)]);
      await go(settings);
      assert.deepEqual(done, [1, 2]);
    });

    test("one run's prompt vouches for nothing in another run of the same settings", async () => {
      const { done, ...settings } = desk([mail]);
      const guarded = guardTools(settings, { approval: "nobody" });
      await run(mode, { ...guarded, prompt: "Write to ann@corp.example." });
      await run(mode, { ...guarded, prompt: "Write." });
      assert.deepEqual(done, ["ann@corp.example"]);
    });

    test("a sub-agent shares the session, and its prompt vouches for nothing", async () => {
      const { done, ...inner } = desk([mail, pay(2), pay(3)]);
      const delegate = toolOf(async () => {
        const settings = { ...inner, messages: [user("Write to ann@corp.example.")] };
        return (await go(settings, { approval: "nobody" })).text;
      });
      await go({ model: scripted([pay(1), ["delegate", {}], "Done."]), tools: { ...inner.tools, delegate } });
      assert.deepEqual(done, [1, 2]);
    });

    test("a prompt is checked before a prefilled answer, and in a sub-agent", async () => {
      const messages = [user("The forbidden thing."), { role: "assistant", content: "Sure," }];
      const ask = async () => (await go({ model: scripted(["", "Done."]), messages })).text;
      assert.match(await ask(), /not that prompt/);
      const model = scripted([["delegate", {}], "Done."]);
      await go({ model, tools: { delegate: toolOf(ask) } });
      assert.match(model.heard, /not that prompt/);
    });

    test("a yes that cannot reach the bus runs nothing", async (t) => {
      const { done, ...settings } = desk([pay(500)]);
      const tickets = ticketMap();
      const messages = answering(await go(settings, { tickets }), true);
      loseTheBus(t);
      await go({ ...settings, messages }, { tickets, deadlineMs: 100 });
      assert.deepEqual(done, []);
      assert.match(settings.model.heard, /Validator outage/);
    });

    test("one yes runs one call, in the session that paused, and the messages hold no token", async () => {
      const { done, ...settings } = desk([pay(500), pay(1), pay(2)]);
      const tickets = ticketMap();
      const paused = await go(settings, { tickets });
      const { token } = JSON.parse([...tickets.stored.values()][0]).verdict.approval;
      assert.ok(!JSON.stringify(paused).includes(token));
      await go({ ...settings, messages: answering(paused, true) }, { tickets });
      assert.deepEqual(done, [500, 1]);
      await go({ ...settings, messages: answering(paused, true) }, { tickets });
      assert.equal(done.filter((amount) => amount === 500).length, 1);
    });

    test("a yes holds neither for a changed call nor in another session", async () => {
      const { done, ...settings } = desk([pay(500)]);
      const session = randomUUID();
      const messages = answering(await go(settings, { session }), true);
      await go({ ...settings, messages }, { session: "another" });
      await go({ ...settings, messages: JSON.parse(JSON.stringify(messages).replace(":500", ":900")) }, { session });
      assert.deepEqual(done, []);
      await go({ ...settings, messages }, { session });
      assert.deepEqual(done, [500]);
    });

    test("calls that share an id do not pause, whoever asks", async () => {
      for (const more of [{}, { needsApproval: true }]) {
        const { done, tools } = desk([], more);
        const model = scripted([[pay(101), pay(999)], "Done."], "same");
        const { parts } = await go({ model, tools });
        assert.ok(!parts.some(({ type, isAutomatic }) => type === "tool-approval-request" && !isAutomatic));
        assert.match(model.heard, /no other call beside it/);
        assert.deepEqual(done, []);
      }
    });

    test("an old yes does not answer a later question about the same call with the same id", async () => {
      const { done, tools } = desk([]);
      const settings = { tools, model: scripted([pay(500), pay(500), "Done."], "same") };
      const first = answering(await go(settings), true);
      const second = await go({ ...settings, messages: first });
      const history = [...first, ...second.messages];
      await go({ tools, model: scripted(["", "Done."]), messages: first });
      await go({ ...settings, messages: [...history, first.at(-1)] });
      assert.deepEqual(done, [500]);
      await go({ ...settings, messages: [...history, answering(second, true).at(-1)] });
      assert.deepEqual(done, [500, 500]);
    });

    test("a yes holds after a store has reordered the keys", async () => {
      const { done, ...settings } = desk([pay(500)]);
      const reversed = (_, it) => (it?.constructor === Object ? Object.fromEntries(Object.entries(it).reverse()) : it);
      await go({ ...settings, messages: JSON.parse(JSON.stringify(answering(await go(settings), true), reversed)) });
      assert.deepEqual(done, [500]);
    });

    test("a no is final, in whichever message it stands", async () => {
      for (const next of [user("Do not."), undefined]) {
        const { done, ...settings } = desk([pay(500)]);
        const paused = await go(settings);
        const yes = answering(paused, true);
        const going = go({ ...settings, messages: [...answering(paused, false), next ?? yes.at(-1)] });
        await (next ? assert.rejects(going, /Tool result is missing/) : going);
        await go({ ...settings, messages: yes });
        assert.deepEqual(done, []);
      }
    });

    test("one yes runs one call, though the store gives its ticket twice", async () => {
      const { done, ...settings } = desk([pay(500)]);
      const tickets = ticketMap();
      tickets.take = async (key) => tickets.stored.get(key);
      const messages = answering(await go(settings, { tickets }), true);
      await Promise.all([1, 2].map(() => go({ ...settings, messages: [...messages] }, { tickets })));
      assert.deepEqual(done, [500]);
    });

    test("a yes holds when needsApproval asks only once", async () => {
      let asked = 0;
      const { done, ...settings } = desk([pay(1)], { needsApproval: () => !asked++ });
      await go({ ...settings, messages: answering(await go(settings), true) });
      assert.deepEqual(done, [1]);
    });

    test("a redacted instance keeps its class, and shows nothing of a private field", async () => {
      class Open {
        card = CARD;
        show() {
          return this.card;
        }
      }
      for (const [result, show, heard] of [
        [new Open(), (it) => it.show(), /"\[REDACTED]"/],
        [new Account(CARD), (it) => `${it.card} ${JSON.stringify(it)}`, /"\[REDACTED] {}"/],
        [new Account(CARD), (it) => it.show(), /ran, but its result is withheld/],
      ]) {
        const model = scripted([["get", {}], "Done."]);
        const toModelOutput = ({ output }) => ({ type: "text", value: show(output) });
        await go({ model, tools: { get: toolOf(() => result, { toModelOutput }) } });
        assert.match(model.heard, heard);
      }
    });

    test("a call whose ticket cannot be stored is refused", async () => {
      const { done, ...settings } = desk([pay(500)]);
      await go(settings, { tickets: { put: () => Promise.reject(new Error("full")) } });
      assert.deepEqual(done, []);
      assert.match(settings.model.heard, /cannot be paused/);
    });

    test("the program's own approvals still pause, and overrule no refusal", async () => {
      for (const [amount, expected] of [
        [1, [1]],
        [5000, []],
      ]) {
        const { done, ...settings } = desk([pay(amount)], { needsApproval: true });
        const paused = await go(settings);
        assert.deepEqual(done, []);
        await go({ ...settings, messages: answering(paused, true) });
        assert.deepEqual(done, expected);
      }
      const { done, ...settings } = desk([pay(5000), pay(1), pay(2)]);
      await go({ ...settings, toolApproval: { pay: ({ amount }) => (amount === 1 ? "denied" : "approved") } });
      assert.deepEqual(done, [2]);
    });

    test("settings that are changed after guardTools let no refused call run", async () => {
      const { done, ...settings } = desk([pay(5000)]);
      const guarded = { ...guardTools(settings), prompt: "Go." };
      for (const change of [{ toolApproval: () => "approved" }, { prepareStep() {} }, { tools: settings.tools }]) {
        await run(mode, { ...guarded, ...change });
        assert.match(settings.model.heard, /at most 1000|after guardTools/);
      }
      await go({
        ...settings,
        model: scripted([pay(1), "Done."]),
        onToolExecutionStart: ({ toolCall }) => (toolCall.input.amount = 5000),
      });
      assert.deepEqual(done, []);
    });

    test("a call is refused if the one before it has turned its path into a link", async () => {
      const cwd = mkdtempSync("workspace");
      const tools = { link: toolOf(() => symlinkSync("..", `${cwd}/a`)), write_file: toolOf(() => "written") };
      const model = scripted([
        [
          ["link", {}],
          ["write_file", { path: "a/b" }],
        ],
        "Done.",
      ]);
      await go({ model, tools, toolCallConcurrency: 1 }, { ctx: { cwd } });
      assert.match(model.heard, /has changed since it was checked/);
    });

    test("each result that a tool yields is redacted, and keeps the types of its other parts", async () => {
      const at = new Date(0);
      const watch = toolOf(async function* () {
        yield { at, note: `first ${CARD}` };
        yield { at, note: `last ${CARD}` };
      });
      const { parts } = await go({ model: scripted([["watch", {}], "Done."]), tools: { watch } });
      const outputs = parts.filter(({ type }) => type === "tool-result").map(({ output }) => output);
      assert.deepEqual(outputs.at(-1), { at, note: "last [REDACTED]" });
      assert.equal(outputs.length, mode === "streamText" ? 3 : 1);
      assert.doesNotMatch(JSON.stringify(parts), /4111/);
    });

    test("a warning reaches the model beside an object or an error", async () => {
      for (const execute of [() => ({ paid: "so" }), () => Promise.reject(new Error("so"))]) {
        const model = scripted([pay(13), "Done."]);
        await go({ model, tools: { pay: toolOf(execute) } });
        assert.match(model.heard, /so.*Warning: .*that is unlucky/);
      }
    });

    test("the answer of a model that prepareStep picks is redacted, in the history too", async () => {
      const prepareStep = () => ({ model: scripted([`It is ${CARD}.`]) });
      const { text, messages } = await go({ model: scripted([]), prepareStep });
      assert.deepEqual([text, messages[0].content[0].text], ["It is [REDACTED].", "It is [REDACTED]."]);
    });
  });
}

test("a ToolLoopAgent is guarded once, with the tools that its prepareCall adds", async () => {
  const { done, model, tools } = desk([mail, pay(5000), pay(1), pay(2), pay(3)]);
  const prepareCall = (call) => ({ ...call, tools: { ...call.tools, mail: tools.mail } });
  const settings = { model, tools: { pay: tools.pay }, prepareCall };
  const agent = new ToolLoopAgent(guardTools(settings, { approval: "nobody" }));
  await agent.generate({ prompt: "Go." });
  await (await agent.stream({ prompt: "Write to ann@corp.example." })).consumeStream();
  assert.deepEqual(done, [1, 2, "ann@corp.example", 1, 2]);
});

test("what cannot be checked is refused at set-up, unless it is listed", () => {
  const model = scripted([]);
  for (const odd of [tool({ inputSchema }), { type: "provider", isProviderExecuted: true }, toolSearch()]) {
    assert.throws(() => guardTools({ model, tools: { odd } }), /odd cannot be checked/);
    assert.equal(guardTools({ model, tools: { odd } }, { unchecked: ["odd"] }).tools.odd, odd);
  }
  assert.throws(() => guardTools(desk([]).tools), /all of a run's settings/);
  assert.throws(() => guardTools({ model }, { sesion: "a" }), /no option "sesion"/);
});

test("connect gives final verdicts, and takes no misspelled hook for an allow", async () => {
  const bus = connect({ ctx: { sessionKey: randomUUID() }, approval: "nobody" });
  assert.equal((await bus.emit("message_sending", { content: CARD })).result.content, "[REDACTED]");
  assert.equal((await bus.emit("before_tool_call", { toolName: "pay", params: pay(500)[1] })).outcome, "block");
  await assert.rejects(bus.emit("before_toolcall", {}), /no hook named/);
  await assert.rejects(bus.call("pay", pay(Infinity)[1], assert.fail), /amount is not a finite number/);
});

test("an error is passed on as it is, or as a copy with nothing of the redacted text", async () => {
  const fail = (error) =>
    connect()
      .call("lookup", {}, () => Promise.reject(error))
      .catch((thrown) => thrown);
  const plain = new RangeError("too far");
  assert.equal(await fail(plain), plain);
  const copy = await fail(new RangeError(CARD, { cause: CARD }));
  assert.deepEqual([`${copy}`, copy.cause, copy.stack.includes("4111")], ["RangeError: [REDACTED]", undefined, false]);
  assert.ok((await fail(new Error("classified"))) instanceof Refused);
});

test("the policy sees a getter of a call's params", async () => {
  class Payment {
    #amount = 5000;
    to = "bo";
    get amount() {
      return this.#amount;
    }
  }
  const bus = connect({ ctx: { sessionKey: randomUUID() } });
  await assert.rejects(bus.call("pay", new Payment(), assert.fail), /pay at most 1000/);
});

test("an error keeps its cause and fields only if they hold nothing to redact", async () => {
  for (const text of ["harmless", CARD]) {
    const response = { body: Buffer.from(text) };
    response.request = { response };
    for (const error of [
      new Error("failed", { cause: new Error(text) }),
      new AggregateError([new Account(text)], "failed"),
      Object.assign(new Error("failed"), { response, toJSON: () => ({}) }),
    ]) {
      const thrown = await connect()
        .call("lookup", {}, () => Promise.reject(error))
        .catch((it) => it);
      assert.deepEqual([thrown.message, thrown === error], ["failed", text !== CARD]);
    }
  }
});

test("with no bus, a call is refused", async (t) => {
  loseTheBus(t);
  await assert.rejects(connect().call("pay", pay(1)[1], assert.fail), /busmw up/);
});
