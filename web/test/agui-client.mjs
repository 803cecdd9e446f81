// Drives a host with the stock AG-UI client, for the tests of examples/distributed.
// It prints a line at the interrupt, and goes on when its input ends.
import assert from "node:assert/strict";
import { once } from "node:events";
import { buildResumeArray, HttpAgent } from "@ag-ui/client";

const [url, token, tabId] = process.argv.slice(2);
console.warn = (warning) => assert.fail(`the client warned: ${warning}`);
const agent = new HttpAgent({ url, headers: { Authorization: `Bearer ${token}` } });
const onRunErrorEvent = ({ event }) => assert.fail(event.message);

function say(content) {
  agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
  return agent.runAgent({ forwardedProps: { tabId } }, { onRunErrorEvent });
}

function resume() {
  const [{ id }] = agent.pendingInterrupts;
  const answers = { [id]: { status: "resolved", payload: { approved: true } } };
  return agent.runAgent({ resume: buildResumeArray(agent.pendingInterrupts, answers) }, { onRunErrorEvent });
}

await say("Read INV-1002");
assert.match(agent.messages.at(-1).content, /Halcyon Cloud/);

await say("Pay the selected invoice");
const interrupts = agent.pendingInterrupts;
assert.equal(interrupts[0].reason, "approval-required");
await resume();
assert.deepEqual(agent.pendingInterrupts, interrupts, "the client's word is no approval");

console.log(interrupts[0].metadata.url);
await once(process.stdin.resume(), "end");
await resume();
assert.deepEqual(agent.pendingInterrupts, []);
assert.match(agent.messages.at(-1).content, /INV-1002 is paid/);

await say("Read INV-1002");
assert.match(agent.messages.at(-1).content, /is paid/);
assert.equal(agent.messages.filter(({ role }) => role === "user").length, 3);
