// A host for tests, in this process, behind the real Connect protocol.
import { EventEmitter, on } from "node:events";
import { create, toBinary } from "@bufbuild/protobuf";
import { createRouterTransport } from "@connectrpc/connect";
import { TabService } from "../dist/gen/agent/v1/host_pb.js";
import { Tab } from "../dist/index.js";
import { RowSchema } from "./gen/page_pb.js";

export async function until(condition) {
  for (const deadline = Date.now() + 30_000; !condition(); await new Promise((resolve) => setTimeout(resolve, 5))) {
    if (Date.now() > deadline) {
      throw new Error(`gave up waiting for ${condition}`);
    }
  }
}

/** Returns a connected tab, and a host that records its requests. Set host.before to hold or fail one. */
export function connect(t, options = {}) {
  const stream = new EventEmitter();
  const host = { connects: [], starts: [], finishes: [], errors: [], live: [], before: {} };
  const transport = createRouterTransport(({ service }) =>
    service(TabService, {
      async *connectTab(request, { signal }) {
        const messages = on(stream, "message", { signal, close: ["end"] });
        host.connects.push(request);
        await host.before.connect?.();
        host.live = request.registrations;
        yield { connectionId: `c${host.connects.length}` };
        for await (const [message] of messages) {
          yield message;
        }
      },
      async announceTab(request) {
        await host.before.announce?.();
        host.live = request.registrations;
        return {};
      },
      async startTabCall(request) {
        host.starts.push(request);
        await host.before.start?.();
        return {};
      },
      async finishTabCall(request) {
        host.finishes.push({ ...request, live: host.live });
        await host.before.finish?.();
        return {};
      },
    }),
  );
  host.disconnect = () => stream.emit("end");
  host.send = (call) => {
    const input = toBinary(RowSchema, create(RowSchema, { id: "r1" }));
    const defaults = { id: "call", registrationId: host.live[0]?.id, input, timeoutMs: 30_000, maxOutputBytes: 100 };
    stream.emit("message", { call: { ...defaults, ...call } });
  };
  host.call = async (call) => {
    const earlier = host.finishes.length;
    host.send({ id: `call${earlier}`, ...call });
    await until(() => host.finishes.length > earlier);
    return host.finishes[earlier];
  };
  const onError = (error) => host.errors.push(error);
  const tab = new Tab({ transport: { host: transport }, app: "app", build: "1", onError, ...options });
  t.after(() => tab.close());
  return { host, tab };
}
