// Calls a live server through the built TypeScript client, and prints what came back.
import { readFileSync } from "node:fs";

import { Code, connect, matrix, read } from "../../clients/typescript/dist/index.js";

const { address, token, ca, rows, records } = JSON.parse(process.argv[2]);
const tls = { ca: readFileSync(ca) };
const client = connect(address, { token, tls });
const failure = (call) => call.catch((error) => Code[error.code]);

async function* stream() {
  for (const each of [rows, [[1]], rows]) {
    yield { call: { case: "predict", value: { model: "m", rows: matrix(each) } } };
  }
}

const streamed = [];
for await (const { outcome } of client.predictStream(stream())) {
  streamed.push(outcome.case === "failure" ? Code[outcome.value.code] : read(outcome.value.predictions));
}
const [packed] = (await client.predictProba({ model: "m", rows: matrix(rows) })).targets;
const byName = await client.predict({ model: "m", rows: { records } });

console.log(
  JSON.stringify({
    streamed,
    classes: read(packed.classes),
    probabilities: read(packed.probabilities),
    byName: read(byName.predictions),
    leaves: read((await client.leaves({ model: "m", rows: matrix(rows) })).leaves),
    unknown: await failure(client.predict({ model: "nobody" })),
    anonymous: await failure(connect(address, { tls }).listModels({})),
  }),
);
