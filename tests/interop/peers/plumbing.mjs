// What the TypeScript peers share. See README.md.
import { createServer } from "node:http";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

export const QUESTION = {
  message: "Which service?",
  requestedSchema: { type: "object", properties: { name: { type: "string" } }, required: ["name"] },
};
export const ANSWER = { action: "accept", content: { name: "checkout" } };
export const SAMPLED = { role: "assistant", content: { type: "text", text: "a summary" }, model: "none" };
export const CAPABILITIES = { elicitation: {}, sampling: {} };
const POLLS_WHILE_WAITING = 5;

export const text = (value) => ({ content: [{ type: "text", text: String(value) }] });

export function crash() {
  throw new Error("the disk is full");
}

export function serve(handler) {
  const server = createServer(handler).listen(0, "127.0.0.1", () => {
    console.error(`Serving http://127.0.0.1:${server.address().port}`);
  });
}

export async function pollUntilStuckOrDone(getTask) {
  for (let waits = 0; ; await sleep(30)) {
    const task = await getTask();
    if (task.status === "input_required") waits += 1;
    if (waits === POLLS_WHILE_WAITING || !["working", "input_required"].includes(task.status)) return task;
  }
}

export async function transcript(plan, client, callAsTask) {
  const { tools } = await client.listTools();
  const results = [];
  for (const { task, ...params } of plan.calls) {
    const result = task ? callAsTask(params) : client.callTool(params);
    results.push(await result.catch((error) => ({ error: error.message })));
  }
  await client.transport.terminateSession?.();
  await client.close();
  return { tools, results };
}

export async function followPlans(follow) {
  for await (const line of createInterface({ input: process.stdin })) {
    console.log(JSON.stringify(await follow(JSON.parse(line)).catch((error) => ({ failed: error.stack }))));
  }
}
