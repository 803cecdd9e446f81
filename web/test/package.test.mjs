import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync, existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import test from "node:test";
import { fileURLToPath } from "node:url";
import { bundle, bundlePath } from "../scripts/bundle.mjs";

const web = fileURLToPath(new URL("..", import.meta.url));

const consumer = `
import { createTransport, Tab } from "@connect-agent/web";
import { Backend, Page } from "./gen/page_pb.js";

const tab = new Tab({ transport: createTransport(), app: "app", build: "1" });
tab.close();
tab.register(Page.method.select, ({ id }) => ({ id: id.toUpperCase() }));
tab.bind(Backend.method.pay, { invoiceId: "i1" });
console.log(tab.id.length);

export function mistakes() {
  // @ts-expect-error: the input has no such field.
  tab.register(Page.method.select, ({ name }) => ({ id: name }));
  // @ts-expect-error: the output has another type.
  tab.register(Page.method.select, () => ({ id: 7 }));
  // @ts-expect-error: the request has no such field.
  tab.bind(Backend.method.pay, { invoice: "i1" });
}
`;

test("the packed library installs elsewhere, without React, and is typed by the protos", (t) => {
  const dir = mkdtempSync(join(tmpdir(), "consumer-"));
  t.after(() => rmSync(dir, { recursive: true }));
  const run = (program, ...args) => execFileSync(program, args, { cwd: dir, encoding: "utf8", stdio: "pipe" });

  // The peers are packed from this installation, so that no registry is needed.
  const peers = ["@bufbuild/protobuf", "@connectrpc/connect", "@connectrpc/connect-web"];
  const folders = [web, ...peers.map((peer) => join(web, "node_modules", peer))];
  const tarballs = run("npm", "pack", "--ignore-scripts", ...folders)
    .trim()
    .split("\n");
  writeFileSync(join(dir, "package.json"), '{"type":"module"}');
  run("npm", "install", "--offline", "--no-audit", ...tarballs);
  assert.equal(existsSync(join(dir, "node_modules/react")), false);
  assert.equal(existsSync(join(dir, "node_modules/@connect-agent/web/dist/react.d.ts")), true);

  cpSync(join(web, "test/gen"), join(dir, "gen"), { recursive: true });
  writeFileSync(join(dir, "main.ts"), consumer);
  run(join(web, "node_modules/.bin/tsc"), "--strict", "--module", "nodenext", "main.ts");
  assert.equal(run(process.execPath, "main.js"), "32\n");
});

test("the example's bundle is current", async () => {
  assert.ok(readFileSync(bundlePath, "utf8") === (await bundle()), "run `make generate`");
});

test("the lock file names no registry", () => {
  assert.doesNotMatch(readFileSync(join(web, "package-lock.json"), "utf8"), /"resolved"/);
});
