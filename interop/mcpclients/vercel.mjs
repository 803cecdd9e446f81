// Has a scripted model make tool calls through the AI SDK and its MCP client, and prints what the model is shown.
import { json } from "node:stream/consumers";
import { createMCPClient } from "@ai-sdk/mcp";
import { generateText, stepCountIs } from "ai";
import { MockLanguageModelV4 } from "ai/test";

const { url, token, calls } = await json(process.stdin);
const client = await createMCPClient({ transport: { type: "http", url, headers: { Authorization: `Bearer ${token}` } } });

let shown = [];
const model = new MockLanguageModelV4({
  doGenerate: async ({ prompt }) => {
    shown = prompt.filter(({ role }) => role === "tool").flatMap(({ content }) => content);
    const call = calls[shown.length];
    return {
      content: call
        ? [{ type: "tool-call", toolCallId: `call-${shown.length}`, toolName: call.name, input: JSON.stringify(call.arguments) }]
        : [{ type: "text", text: "Done." }],
      finishReason: { unified: call ? "tool-calls" : "stop" },
      usage: { inputTokens: {}, outputTokens: {} },
      warnings: [],
    };
  },
});
await generateText({ model, tools: await client.tools(), stopWhen: stepCountIs(calls.length + 1), prompt: "Help the customer." });
await client.close();

console.log(
  JSON.stringify(
    shown.map(({ output }) => {
      // The SDK joins the parts of an error into lines, of which the first is the result.
      if (output.type === "error-text") return JSON.parse(output.value.split("\n")[0]);
      if (output.type !== "content") throw new Error(`the model was shown ${JSON.stringify(output)}`);
      return JSON.parse(output.value[0].text);
    }),
  ),
);
