// For test_output.py. For each [value, message], prints what handlers are shown and what their message leaves.

import { json } from "node:stream/consumers";
import { Output } from "./node_modules/bus-middleware/dist/host/output.js";

const twin = ([value, message]) => [new Output(value).message(false).content, new Output(value).rewritten(message)];
console.log(JSON.stringify((await json(process.stdin)).map(twin)));
