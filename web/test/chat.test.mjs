import assert from "node:assert/strict";
import test from "node:test";
import { Chat } from "../dist/index.js";
import { until } from "./host.mjs";

/** A response that arrives a byte at a time, which splits lines and characters everywhere. */
function events(...list) {
  const text = list.map((event) => `:\n\ndata: ${JSON.stringify(event)}\n\n`).join("");
  return new Response(ReadableStream.from([...new TextEncoder().encode(text)].map((byte) => Uint8Array.of(byte))));
}

const snapshot = (...messages) => ({ type: "MESSAGES_SNAPSHOT", messages });
const finished = (interrupts) => ({ type: "RUN_FINISHED", outcome: { interrupts } });
const user = { id: "u", role: "user", content: "Pay" };
const interrupt = { id: "i", reason: "approval-required", toolCallId: "c" };

/** Returns a loaded chat whose later requests get the responses in turn, and then none. */
async function open(t, ...responses) {
  const requests = [];
  responses.unshift(events(snapshot(), finished()));
  const transport = {
    chat: async (input, signal) => {
      requests.push(input);
      const response = responses.shift() ?? new Promise((_, reject) => signal.addEventListener("abort", reject));
      return response instanceof Error ? Promise.reject(response) : response;
    },
  };
  const chat = new Chat({ transport, threadId: "t", tab: { id: "tab", synced: async () => {} }, onChange() {} });
  t.after(() => chat.close());
  await until(() => chat.state.status === "idle");
  return { chat, requests };
}

test("a suspended chat carries on by itself", async (t) => {
  const step = {
    id: "a",
    role: "assistant",
    content: "€5 😀",
    toolCalls: [{ id: "c", function: { name: "pay", arguments: "{}" } }],
  };
  const { chat, requests } = await open(
    t,
    events(
      snapshot(user),
      { type: "TEXT_MESSAGE_CONTENT", messageId: "a", delta: "€5 " },
      { type: "TEXT_MESSAGE_CONTENT", messageId: "a", delta: "😀" },
      { type: "TOOL_CALL_START", toolCallId: "c", toolCallName: "pay", parentMessageId: "a" },
      { type: "TOOL_CALL_ARGS", toolCallId: "c", delta: "{}" },
      finished([interrupt]),
    ),
    events({ type: "TOOL_CALL_RESULT", messageId: "r", toolCallId: "c", content: "{}" }, finished()),
  );
  assert.equal(await chat.send("Pay"), true);
  await assert.rejects(chat.send("Again"), { code: "THREAD_BUSY" });
  await until(() => chat.state.status === "idle");
  assert.deepEqual(chat.state.messages, [user, step, { id: "r", role: "tool", content: "{}", toolCallId: "c" }]);
  assert.deepEqual([requests[2].messages, requests[2].forwardedProps], [[], { tabId: "tab", wait: true }]);
});

test("a message is sent again under its id until a host takes it, and the run is then followed", async (t) => {
  const { chat, requests } = await open(
    t,
    new Error("no connection"),
    new Response(null, { status: 503 }),
    events(snapshot(user), { type: "RUN_ERROR", code: "UNAVAILABLE", message: "The host is closing." }),
    events(snapshot(user), { type: "RUN_ERROR", code: "INTERRUPTED", message: "The run was interrupted." }),
  );
  await chat.send("Pay");
  await until(() => chat.state.status === "idle");
  const { messages } = requests[1];
  assert.deepEqual(
    requests.slice(1).map((request) => request.messages),
    [messages, messages, messages, []],
  );
  assert.equal(chat.state.error.code, "INTERRUPTED");
});

test("a waiting chat shows what the run waits for now", async (t) => {
  const later = { ...interrupt, id: "later" };
  const waiting = { type: "CUSTOM", name: "waiting", value: { interrupts: [later] } };
  const { chat } = await open(t, events(snapshot(user), finished([interrupt])), events(snapshot(user), waiting));
  await chat.send("Pay");
  await until(() => chat.state.interrupts[0]?.id === "later");
  assert.equal(chat.state.status, "suspended");
});

test("a message outlasts a proxy's 429, and a cancel that has nothing to cancel", async (t) => {
  const { chat } = await open(t, new Response(null, { status: 429 }), events(snapshot(user), finished()));
  const sent = chat.send("Pay");
  await null;
  await null;
  assert.equal(await chat.cancel(), false);
  assert.equal(await sent, true);
});

test("a closed chat sends nothing", async (t) => {
  const { chat, requests } = await open(t, events(snapshot(user), finished()));
  const sent = chat.send("Pay");
  chat.close();
  assert.deepEqual([await sent, requests.length], [false, 1]);
});

test("a refusal is shown and not repeated", async (t) => {
  const { chat, requests } = await open(t, Response.json({ code: "FORBIDDEN", message: "No." }, { status: 403 }));
  assert.equal(await chat.send("Pay"), false);
  assert.deepEqual([chat.state.status, chat.state.error.code, requests.length], ["idle", "FORBIDDEN", 2]);
});

test("a run that another tab began is followed, and can be cancelled", async (t) => {
  const busy = Response.json({ code: "THREAD_BUSY", message: "Busy." }, { status: 409 });
  const { chat, requests } = await open(t, busy, events(snapshot(user), finished([interrupt])));
  assert.equal(await chat.send("Pay"), false);
  await until(() => chat.state.status === "suspended");
  void chat.cancel();
  assert.deepEqual(requests.at(-1).resume, [{ interruptId: "i", status: "cancelled" }]);
});
