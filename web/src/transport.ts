import type { Transport as ConnectTransport } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-web";

export interface TransportOptions {
  /** The backend's base URL. The default is the page's origin. */
  backend?: string;
  /** The agent host's base URL. The default is the page's origin. */
  host?: string;
  /** Makes every request, so it is the place to add credentials. The default is the global one. */
  fetch?: typeof fetch;
}

/** The page's way to the backend and to the agent host. */
export interface Transport {
  /** For the page's own Connect clients. */
  readonly backend: ConnectTransport;
  readonly host: ConnectTransport;
  /** Posts an AG-UI run input to the host. */
  chat(input: object, signal: AbortSignal): Promise<Response>;
}

export function createTransport(options: TransportOptions = {}): Transport {
  const { backend = "/", host = "/", fetch = (input, init) => globalThis.fetch(input, init) } = options;
  return {
    backend: createConnectTransport({ baseUrl: backend, fetch }),
    host: createConnectTransport({ baseUrl: host, fetch, useBinaryFormat: true }),
    chat: (input, signal) =>
      fetch(`${host.replace(/\/$/, "")}/chat`, {
        method: "POST",
        headers: { "Content-Type": "application/json", Accept: "text/event-stream" },
        body: JSON.stringify(input),
        signal,
      }),
  };
}
