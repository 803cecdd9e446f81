// Writes the TypeScript of the protos. Its arguments are the command that runs buf.
import { execFileSync } from "node:child_process";

const [buf, ...bufArguments] = process.argv.slice(2);
const root = new URL("../..", import.meta.url);

for (const [input, out, target] of [
  ["proto/agent/v1/host.proto", "web/src/gen", "ts"],
  ["web/test/proto", "web/test/gen", "js+dts"],
  ["examples/distributed/proto", "examples/distributed/page/gen", "ts"],
]) {
  const opt = [`target=${target}`, "import_extension=js"];
  const plugins = [{ local: "web/node_modules/.bin/protoc-gen-es", out, opt, include_imports: true }];
  const template = JSON.stringify({ version: "v2", clean: true, plugins });
  execFileSync(buf, [...bufArguments, "generate", input, "--template", template], { cwd: root, stdio: "inherit" });
}
