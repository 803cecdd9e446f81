// Reads {url} and prints the tools that the official MCP client lists there.
import { json } from "node:stream/consumers";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";

const { url } = await json(process.stdin);
const client = new Client({ name: "realapis", version: "1" });
await client.connect(new StreamableHTTPClientTransport(new URL(url)));
const tools = [];
let cursor;
do {
  const page = await client.listTools(cursor ? { cursor } : undefined);
  tools.push(...page.tools);
  cursor = page.nextCursor;
} while (cursor);
await client.close();
console.log(JSON.stringify(tools));
