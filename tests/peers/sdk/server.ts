// Part of fixture-server, written with the official TypeScript SDK.

import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { createMcpHandler, McpServer, type ServerNotifier } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

let sleeping = 0;

function reply(text: string) {
  return { content: [{ type: "text" as const, text }] };
}

/** Over HTTP each request has its own server, so changes go through the handler's notifier. */
function build(shared?: ServerNotifier): McpServer {
  const server = new McpServer(
    { name: "typescript-peer", version: "1" },
    { capabilities: { resources: { subscribe: true } } },
  );
  const notify = shared ?? {
    toolsChanged: () => server.sendToolListChanged(),
    resourcesChanged: () => server.sendResourceListChanged(),
    resourceUpdated: (uri: string) => server.server.sendResourceUpdated({ uri }),
  };

  server.registerTool("echo", { inputSchema: z.object({ text: z.string() }) }, ({ text }) =>
    reply(text),
  );
  server.registerTool(
    "sleep",
    { inputSchema: z.object({ ms: z.number() }) },
    async ({ ms }, { mcpReq }) => {
      sleeping++;
      await sleep(ms, null, { signal: mcpReq.signal }).finally(() => sleeping--);
      return reply("done");
    },
  );
  server.registerTool(
    "progress",
    { inputSchema: z.object({ steps: z.number(), ms: z.number() }) },
    async ({ steps, ms }, { mcpReq }) => {
      const progressToken = mcpReq._meta?.progressToken;
      for (let progress = 1; progress <= steps; progress++) {
        if (progressToken !== undefined) {
          const params = { progressToken, progress, total: steps };
          await mcpReq.notify({ method: "notifications/progress", params });
        }
        await sleep(ms);
      }
      return reply("done");
    },
  );
  server.registerTool(
    "publish",
    { inputSchema: z.object({ kind: z.string(), uri: z.string().default("") }) },
    async ({ kind, uri }) => {
      if (kind === "tools") notify.toolsChanged();
      else if (kind === "resources") notify.resourcesChanged();
      else await notify.resourceUpdated(uri);
      return reply("done");
    },
  );
  server.registerTool("stats", {}, () => reply(JSON.stringify({ sleeping })));
  server.registerResource("todo", "note://todo", {}, (uri) => ({
    contents: [{ uri: uri.href, text: "todo" }],
  }));
  return server;
}

const { values } = parseArgs({ options: { stdio: { type: "boolean" }, http: { type: "string" } } });
if (values.stdio) {
  serveStdio(() => build());
} else {
  const handler = createMcpHandler((): McpServer => build(handler.notify));
  createServer(toNodeHandler(handler)).listen(Number(values.http), "127.0.0.1");
}
