import { setTimeout as sleep } from "node:timers/promises";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { McpServer, createMcpHandler } from "@modelcontextprotocol/server";
import { InMemoryTaskStore, TasksExtension } from "@modelcontextprotocol/server/ext/tasks";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";
import { QUESTION, crash, serve, text } from "./plumbing.mjs";

const store = new InMemoryTaskStore();

async function work(task, options) {
  await sleep(50);
  if (options.crash) return task.fail({ code: -32603, message: "the disk is full" });
  const answers = options.ask && (await task.requireInput({ service: { method: "elicitation/create", params: QUESTION } }));
  await task.complete(text(answers ? answers.service.content.name : "done"));
}

function build() {
  const tasks = new TasksExtension(store, { defaultPollIntervalMs: 30 });
  const server = new McpServer({ name: "typescript2", version: "1.0.0" }, { extensions: [tasks] });
  server.registerTool("add", { inputSchema: z.object({ a: z.number(), b: z.number() }) }, ({ a, b }) => text(a + b));
  server.registerTool("crash", {}, crash);
  const inputSchema = z.object({ ask: z.boolean().optional(), crash: z.boolean().optional() });
  server.registerTool("job", { inputSchema }, async (options, context) => {
    const task = await tasks.create(context);
    work(store.handle(task.taskId), options);
    return task;
  });
  return server;
}

if (process.argv[2] === "stdio") serveStdio(build);
else serve(toNodeHandler(createMcpHandler(build)));
