import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { SSEClientTransport } from "@modelcontextprotocol/sdk/client/sse.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import * as types from "@modelcontextprotocol/sdk/types.js";
import { ANSWER, CAPABILITIES, SAMPLED, followPlans, pollUntilStuckOrDone, transcript } from "./plumbing.mjs";

function connect({ transport, url, command }) {
  if (transport === "stdio") return new StdioClientTransport({ command: command[0], args: command.slice(1) });
  return new (transport === "sse" ? SSEClientTransport : StreamableHTTPClientTransport)(new URL(url));
}

await followPlans(async (plan) => {
  const client = new Client({ name: "typescript1", version: "1.0.0" }, { capabilities: CAPABILITIES });
  client.setRequestHandler(types.ElicitRequestSchema, () => ANSWER);
  client.setRequestHandler(types.CreateMessageRequestSchema, () => SAMPLED);
  await client.connect(connect(plan));
  return transcript(plan, client, async (params) => {
    const request = { method: "tools/call", params: { ...params, task: { ttl: 60000 } } };
    const { task } = await client.request(request, types.CreateTaskResultSchema);
    await pollUntilStuckOrDone(() => client.experimental.tasks.getTask(task.taskId));
    return client.experimental.tasks.getTaskResult(task.taskId, types.CallToolResultSchema);
  });
});
