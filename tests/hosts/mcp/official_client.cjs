// An official TypeScript client, driven by lines of JSON. Its arguments are the package's name and the proxy's command.
const { createInterface } = require("node:readline");

const [name, command, ...args] = process.argv.slice(2);
const isOld = name === "sdk";
const { Client } = require(`@modelcontextprotocol/${isOld ? "sdk/client/index.js" : "client"}`);
const { StdioClientTransport } = require(`@modelcontextprotocol/${isOld ? "sdk/client/stdio.js" : "client/stdio"}`);

const say = (message) => console.log(JSON.stringify(message));
const client = new Client(
  { name: "scenario", version: "1" },
  { capabilities: { elicitation: { form: {} } }, versionNegotiation: { mode: { pin: "2026-07-28" } } },
);
const elicit = isOld ? require("@modelcontextprotocol/sdk/types.js").ElicitRequestSchema : "elicitation/create";
client.setRequestHandler(elicit, () => ({ action: "accept", content: { text: "rent" } }));

const options = { resetTimeoutOnProgress: true, onprogress: (progress) => say({ progress }) };
const actions = {
  call: (params) => (isOld ? client.callTool(params, undefined, options) : client.callTool(params, options)),
  read: (params) => client.readResource(params),
  prompt: (params) => client.getPrompt(params),
  async task(params) {
    for await (const step of client.experimental.tasks.callToolStream(params, undefined, { task: {} })) {
      if (step.type === "error") throw step.error;
      if (step.type === "result") return step.result;
    }
  },
};

async function main() {
  await client.connect(new StdioClientTransport({ command, args, env: process.env }));
  await client.listTools();
  for await (const line of createInterface({ input: process.stdin })) {
    const [action, params] = JSON.parse(line);
    say({ answer: await actions[action](params).catch((error) => ({ thrown: error.message })) });
  }
  await client.close();
}

main();
