import { randomUUID } from "node:crypto";
import { z } from "zod/v3";
import { QUESTION, crash, serve, text } from "./plumbing.mjs";

// Older releases are installed under aliases, for the older revisions that they speak.
const sdk = process.argv[3] ?? "@modelcontextprotocol/sdk";
const { McpServer } = await import(`${sdk}/server/mcp.js`);
const { SSEServerTransport } = await import(`${sdk}/server/sse.js`);
const { StdioServerTransport } = await import(`${sdk}/server/stdio.js`);
const { StreamableHTTPServerTransport } = await import(`${sdk}/server/streamableHttp.js`);

function build() {
  const server = new McpServer({ name: "typescript1", version: "1.0.0" });
  server.registerTool("add", { inputSchema: { a: z.number(), b: z.number() } }, ({ a, b }) => text(a + b));
  server.registerTool("crash", {}, crash);
  server.registerTool("ask", {}, async ({ requestId }) => {
    const answer = await server.server.elicitInput(QUESTION, { relatedRequestId: requestId });
    return text(answer.content.name);
  });
  server.registerTool("sample", {}, async ({ requestId }) => {
    const messages = [{ role: "user", content: { type: "text", text: "Sum up" } }];
    const answer = await server.server.createMessage({ messages, maxTokens: 9 }, { relatedRequestId: requestId });
    return text(answer.content.text);
  });
  return server;
}

const sessions = new Map();

async function streamable(request, response) {
  let transport = sessions.get(request.headers["mcp-session-id"]);
  if (!transport) {
    transport = new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (id) => sessions.set(id, transport),
    });
    await build().connect(transport);
  }
  await transport.handleRequest(request, response);
}

async function sse(request, response) {
  if (request.method === "POST") {
    const id = new URL(request.url, "http://localhost").searchParams.get("sessionId");
    return sessions.get(id).handlePostMessage(request, response);
  }
  const transport = new SSEServerTransport("/messages", response);
  sessions.set(transport.sessionId, transport);
  await build().connect(transport);
}

if (process.argv[2] === "stdio") await build().connect(new StdioServerTransport());
else serve(process.argv[2] === "sse" ? sse : streamable);
