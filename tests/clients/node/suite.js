// Drives @clickhouse/client through weir.
// Arguments: the case, which is also the table's name, and weir's address.

import assert from "node:assert/strict";
import { argv } from "node:process";
import { Readable } from "node:stream";

import { ClickHouseLogLevel, createClient } from "@clickhouse/client";

const [table, address] = argv.slice(2);

const payment = (id) => ({
  id,
  name: `it's "é"\t\\${id}`,
  amount: id + 0.25,
  currency: "EUR",
  at: new Date((1767225600 + id) * 1000).toISOString().slice(0, 19).replace("T", " "),
  note: id % 2 ? "odd" : null,
  tags: ["a", String(id)],
});
const payments = (first, length) => Array.from({ length }, (_, row) => payment(first + row));

const gzip = table.endsWith("_gzip");
const client = createClient({
  url: `http://sink:sink-secret@${address}/clients`,
  compression: { request: gzip, response: gzip },
  log: { level: ClickHouseLogLevel.OFF },
});
assert.deepEqual(await client.ping(), { success: true });

const format = "JSONEachRow";
for (const request of [
  { values: payments(0, 100).map(Object.values) },
  { values: payments(100, 100), format },
  { values: Readable.from(payments(200, 100)), format },
  { values: payments(300, 100), format, columns: Object.keys(payment(0)).reverse() },
  { values: payments(0, 100), format },
]) {
  const { summary } = await client.insert({ table, ...request });
  assert.equal(summary.written_rows, "100");
}

await assert.rejects(client.insert({ table: "missing", values: [[1]] }), {
  code: "60",
  type: "UNKNOWN_TABLE",
});
const bad = { table: `${table}_refused`, values: [payment(0), { id: "x" }], format };
await assert.rejects(client.insert(bad), { code: "27" });

const stored = await client.query({
  query: "SELECT * FROM {table:Identifier} ORDER BY id",
  query_params: { table },
  format,
});
assert.deepEqual(await stored.json(), payments(0, 400));
await client.close();
