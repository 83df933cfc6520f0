// check.ts MODULE URL ERA: puts the WebAssembly client through its paces against fixture-server.

import assert from "node:assert/strict";
import { EventEmitter, on } from "node:events";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { Client, type Json, type Options } from "./client.ts";

const [path, url, era] = process.argv.slice(2);
const module = new WebAssembly.Module(readFileSync(path));
const client = new Client(module, url, era === "legacy");

async function call(name: string, args: Json, options?: Options): Promise<string> {
  const result = await client.request("tools/call", { name, arguments: args }, options);
  // Only the modern era has result types.
  assert.equal(result.resultType, era === "legacy" ? undefined : "complete");
  return (result.content as { text: string }[])[0].text;
}

async function waitUntilSleeping(handlers: number): Promise<void> {
  while (JSON.parse(await call("stats", {})).sleeping !== handlers);
}

await test("the module imports nothing", () => {
  assert.deepEqual(WebAssembly.Module.imports(module), []);
});

await test("concurrent calls each get their own text back", async () => {
  const texts = ["", 'a "quote"\r\n\ndata: \\ é', "🦀".repeat(200_000)];
  assert.deepEqual(await Promise.all(texts.map((text) => call("echo", { text }))), texts);
  await assert.rejects(call("absent", {}), /Unknown tool: absent/);
});

await test("progress comes before the result", async () => {
  const steps: unknown[] = [];
  await call("progress", { steps: 3, ms: 5 }, { onNews: (news) => steps.push(news.progress) });
  assert.deepEqual(steps, [1, 2, 3]);
});

await test("cancelling stops the server's handler", async () => {
  const stop = new AbortController();
  const sleep = call("sleep", { ms: 600_000 }, { signal: stop.signal });
  await waitUntilSleeping(1);
  stop.abort();
  await assert.rejects(sleep, /cancelled/);
  await waitUntilSleeping(0);
});

await test("a watch hears of changes", async () => {
  const [stop, emitter] = [new AbortController(), new EventEmitter()];
  const heard = on(emitter, "news");
  const next = async () => (await heard.next()).value[0];
  const filter = { toolsListChanged: true, resourceSubscriptions: ["note://todo"] };
  const watch = client.watch(filter, {
    signal: stop.signal,
    onNews: (news) => emitter.emit("news", news),
  });
  assert.deepEqual(await next(), { honored: filter });
  await call("publish", { kind: "tools" });
  assert.deepEqual(await next(), { changed: "tools" });
  await call("publish", { kind: "updated" });
  assert.deepEqual(await next(), { changed: { updated: "note://todo" } });
  stop.abort();
  await assert.rejects(watch, /cancelled/);
});

// Node exits only if this leaves no timer and no request behind.
await test("closing ends everything", async () => {
  await client.close();
  await assert.rejects(call("stats", {}), /closed/);
});
