import assert from "node:assert/strict";
import test from "node:test";
import { fromBinary } from "@bufbuild/protobuf";
import { Code, ConnectError, createClient } from "@connectrpc/connect";
import { TabFailure, TabService } from "../dist/gen/agent/v1/host_pb.js";
import { createTransport, Refusal } from "../dist/index.js";
import { Backend, Page, RowSchema } from "./gen/page_pb.js";
import { connect, until } from "./host.mjs";

const { select } = Page.method;
const echo = (row) => row;
const failing = (code) => () => Promise.reject(new ConnectError("no", code));

test("each document has its own tab id, and each mount its own registration", async (t) => {
  const { host, tab } = connect(t);
  assert.notEqual(tab.id, connect(t).tab.id);
  const first = tab.register(select, echo, { label: "left" });
  await tab.synced();
  const [{ id, method, label }] = host.live;
  assert.deepEqual([method, label], ["test.Page.Select", "left"]);

  first.update({ unavailable: "A dialog is open." });
  await tab.synced();
  assert.deepEqual([host.live[0].id, host.live[0].unavailable], [id, "A dialog is open."]);
  first.update({ hidden: true });
  await tab.synced();
  assert.deepEqual(host.live, []);

  first.unregister();
  first.update({});
  tab.register(select, echo);
  await tab.synced();
  assert.equal(host.live.length, 1);
  assert.notEqual(host.live[0].id, id);
});

test("a binding sends the fields that were given, and leaves out a missing value", async (t) => {
  const { host, tab } = connect(t);
  const binding = tab.bind(Backend.method.pay, { invoiceId: "i1", amountCents: 2n ** 60n, urgent: false });
  await tab.synced();
  assert.deepEqual(JSON.parse(host.live[0].bound), {
    invoice_id: "i1",
    amount_cents: "1152921504606846976",
    urgent: false,
  });
  binding.update({ invoiceId: "", amountCents: undefined, urgent: null });
  await tab.synced();
  assert.equal(host.live[0].bound, "{}");
});

test("values that cannot be sent do not leave the earlier ones bound", async (t) => {
  const { host, tab } = connect(t);
  const binding = tab.bind(Backend.method.pay, { invoiceId: "i1", amountCents: 1n });
  await tab.synced();
  assert.throws(() => binding.update({ invoiceId: "i2", amountCents: 12.5 }));
  await tab.synced();
  assert.equal(host.live[0].bound, "{}");
});

test("synced waits for the latest values, also after an announcement was lost", async (t) => {
  const { host, tab } = connect(t);
  const binding = tab.bind(Backend.method.pay, { invoiceId: "i1" });
  await tab.synced();
  host.before.announce = () => binding.update({ invoiceId: "i3" });
  binding.update({ invoiceId: "i2" });
  await tab.synced();
  assert.match(host.live[0].bound, /i3/);

  host.before.announce = failing(Code.Unavailable);
  binding.update({ invoiceId: "i4" });
  await tab.synced();
  assert.match(host.live[0].bound, /i4/);
});

test("a call runs once, with the host's leave, and its changes are announced before its result", async (t) => {
  const { host, tab } = connect(t);
  let runs = 0;
  const registration = tab.register(select, ({ id }) => {
    assert.equal(host.starts.length, ++runs);
    registration.unregister();
    return { id: `${id}!` };
  });
  await tab.synced();
  host.send({ id: "call0" });
  const { output, live, registrationId } = await host.call({ id: "call0" });
  assert.deepEqual([fromBinary(RowSchema, output).id, live, runs], ["r1!", [], 1]);
  assert.equal((await host.call({ registrationId })).failure, TabFailure.STALE);
  assert.equal(host.starts.length, 1);
});

test("nothing runs without leave, or in a registration that has become unavailable", async (t) => {
  const { host, tab } = connect(t);
  const registration = tab.register(select, () => assert.fail("it ran"));
  await tab.synced();
  host.before.start = failing(Code.Aborted);
  host.send({});
  await until(() => host.errors.length > 0);
  assert.deepEqual([host.errors[0].code, host.finishes], [Code.Aborted, []]);

  host.before.start = () => registration.update({ unavailable: "Busy." });
  assert.equal((await host.call({})).failure, TabFailure.STALE);
});

test("only a Refusal's text reaches the host", async (t) => {
  const { host, tab } = connect(t);
  let handler;
  tab.register(select, () => handler());
  await tab.synced();
  for (const [given, failure, message] of [
    [() => Promise.reject(new Refusal("No such row.")), TabFailure.REFUSED, "No such row."],
    [() => Promise.reject(new Error("a secret")), TabFailure.CRASHED, ""],
    [() => ({ id: "x".repeat(200) }), TabFailure.TOO_LARGE, ""],
  ]) {
    handler = given;
    const answer = await host.call({});
    assert.deepEqual([answer.failure, answer.message, answer.output.length], [failure, message, 0]);
  }
});

test("a confirmation shows the input, covers one call and expires", async (t) => {
  const asked = [];
  let reply;
  const { host, tab } = connect(t, { confirm: (question) => asked.push(question) && reply(question) });
  tab.register(select, echo);
  await tab.synced();
  const confirmation = { title: "Select", reason: "Sure?", input: '{"id":"r1"}', expiresInMs: 30_000 };

  reply = () => true;
  assert.equal((await host.call({ confirmation })).failure, TabFailure.UNSPECIFIED);
  assert.deepEqual([asked[0].input, host.starts[0].confirmed], ['{"id":"r1"}', true]);
  for (reply of [() => false, () => "yes", () => Promise.reject(new Error("broken"))]) {
    assert.equal((await host.call({ confirmation })).failure, TabFailure.DECLINED);
  }

  reply = ({ signal }) => new Promise((resolve) => signal.addEventListener("abort", () => resolve(true)));
  host.send({ id: "late", confirmation: { ...confirmation, expiresInMs: 1 } });
  await until(() => asked[4]?.signal.aborted);
  await host.call({});
  assert.deepEqual(
    host.starts.map(({ callId }) => callId),
    ["call0", "call4"],
  );
});

test("without a way to ask, a call that needs confirmation is declined", async (t) => {
  const { host, tab } = connect(t);
  tab.register(select, () => assert.fail("it ran"));
  await tab.synced();
  assert.equal((await host.call({ confirmation: { expiresInMs: 30_000 } })).failure, TabFailure.DECLINED);
  assert.match(host.errors[0].message, /no confirm option/);
});

test("a result outlasts its connection, and is sent until a host takes it", async (t) => {
  const { host, tab } = connect(t);
  tab.register(select, async (row) => {
    host.disconnect();
    await until(() => host.connects.length === 2);
    return row;
  });
  await tab.synced();
  host.before.finish = () => host.finishes.length === 1 && failing(Code.Unavailable)();
  host.send({});
  await until(() => host.finishes.length === 2);
  assert.deepEqual(host.finishes[1], host.finishes[0]);
  assert.deepEqual([host.finishes[1].connectionId, host.connects[1].tabId], ["c1", tab.id]);
  assert.equal(host.connects[1].registrations.length, 1);
});

test("an unknown build ends the session, with the reason", async (t) => {
  const { host, tab } = connect(t);
  host.before.connect = failing(Code.NotFound);
  await assert.rejects(tab.synced(), { code: Code.NotFound });
  assert.equal(host.errors.length, 1);
});

test("the transport has two base URLs, the page's origin by default, and one fetch", async () => {
  for (const [options, backend, host] of [
    [{}, "", ""],
    [{ backend: "https://api.test/v1/", host: "https://host.test" }, "https://api.test/v1", "https://host.test"],
  ]) {
    const urls = [];
    const fetch = async (url) => urls.push(url) && new Response(null, { status: 503 });
    const transport = createTransport({ ...options, fetch });
    await assert.rejects(createClient(Backend, transport.backend).pay({}));
    await assert.rejects(createClient(TabService, transport.host).announceTab({}));
    await transport.chat({});
    assert.deepEqual(urls, [`${backend}/test.Backend/Pay`, `${host}/agent.v1.TabService/AnnounceTab`, `${host}/chat`]);
  }
});
