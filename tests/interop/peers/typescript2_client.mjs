import { Client, SSEClientTransport, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { TasksClientExtension } from "@modelcontextprotocol/client/ext/tasks";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { ANSWER, CAPABILITIES, SAMPLED, followPlans, pollUntilStuckOrDone, transcript } from "./plumbing.mjs";

function connect({ transport, url, command }) {
  if (transport === "stdio") return new StdioClientTransport({ command: command[0], args: command.slice(1) });
  return new (transport === "sse" ? SSEClientTransport : StreamableHTTPClientTransport)(new URL(url));
}

await followPlans(async (plan) => {
  const tasks = new TasksClientExtension();
  const client = new Client(
    { name: "typescript2", version: "1.0.0" },
    { capabilities: CAPABILITIES, versionNegotiation: { mode: "auto" }, extensions: [tasks] },
  );
  client.setRequestHandler("elicitation/create", () => ANSWER);
  client.setRequestHandler("sampling/createMessage", () => SAMPLED);
  await client.connect(connect(plan));
  return transcript(plan, client, async (params) => {
    const outcome = await tasks.callTool(params);
    if (outcome.kind === "result") return outcome.result;
    const { taskId } = outcome.task;
    const { inputRequests } = await pollUntilStuckOrDone(() => tasks.get(taskId));
    for (const key in inputRequests) await tasks.update(taskId, { [key]: ANSWER });
    const { result, error } = await tasks.waitFor(taskId);
    return result ?? { error: error.message };
  });
});
