import assert from "node:assert/strict";
import test from "node:test";
import { fromBinary } from "@bufbuild/protobuf";
import { Window } from "happy-dom";
import { act, createElement, StrictMode } from "react";
import { useBinding, useCapability } from "../dist/react.js";
import { Backend, Page, RowSchema } from "./gen/page_pb.js";
import { connect } from "./host.mjs";

const window = new Window();
Object.assign(globalThis, { window, document: window.document, IS_REACT_ACT_ENVIRONMENT: true });
globalThis.navigator ??= window.navigator;
const { createRoot } = await import("react-dom/client");

function Row({ tab, id, unavailable }) {
  useCapability(tab, Page.method.select, () => ({ id }), { unavailable });
  useBinding(tab, Backend.method.pay, { invoiceId: id });
  return null;
}

test("the hooks register on mount, follow each render and unregister on unmount", async (t) => {
  const { host, tab } = connect(t);
  const root = createRoot(window.document.createElement("div"));
  const render = async (props) => {
    await act(() => root.render(createElement(StrictMode, null, props && createElement(Row, { tab, ...props }))));
    await tab.synced();
    return host.live;
  };

  const mounted = await render({ id: "a", unavailable: "Loading." });
  assert.deepEqual([mounted.length, mounted[0].unavailable, mounted[1].bound], [2, "Loading.", '{"invoice_id":"a"}']);

  const updated = await render({ id: "b" });
  assert.deepEqual(
    [updated[0].id, updated[0].unavailable, updated[1].bound],
    [mounted[0].id, "", '{"invoice_id":"b"}'],
  );
  assert.equal(fromBinary(RowSchema, (await host.call({})).output).id, "b");

  assert.deepEqual(await render(null), []);
  assert.notEqual((await render({ id: "b" }))[0].id, mounted[0].id);
});
