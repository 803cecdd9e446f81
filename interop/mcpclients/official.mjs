// Makes tool calls with the official TypeScript client, and prints what a model would be shown.
import { json } from "node:stream/consumers";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";

const { url, token, revision, calls, approver } = await json(process.stdin);
const client = new Client(
  { name: "interop", version: "1" },
  {
    versionNegotiation: { mode: revision === "2026-07-28" ? { pin: revision } : "legacy" },
    capabilities: approver ? { elicitation: { url: {} } } : {},
  },
);
if (approver) {
  // This stands for the user, who opens the link and approves there as themselves.
  client.setRequestHandler("elicitation/create", async ({ params }) => {
    const link = new URL(params.url);
    const response = await fetch(new URL("/agent.v1.ApprovalService/DecideApproval", link), {
      method: "POST",
      headers: { Authorization: `Bearer ${approver}`, "Content-Type": "application/json" },
      body: JSON.stringify({ approval_id: link.pathname.split("/").pop(), approve: true }),
    });
    if (!response.ok) throw new Error(await response.text());
    return { action: "accept" };
  });
}
const requestInit = { headers: { Authorization: `Bearer ${token}` } };
await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit }));

const { tools } = await client.listTools();
const results = [];
for (const call of calls) {
  if (!tools.some((tool) => tool.name === call.name)) throw new Error(`${call.name} is not listed`);
  results.push((await client.callTool(call)).structuredContent);
}
await client.close();
console.log(JSON.stringify(results));
