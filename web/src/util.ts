import { Code, ConnectError } from "@connectrpc/connect";

/** Unlike crypto.randomUUID, this also works on a page that is served without TLS. */
export function randomId(): string {
  return Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** Resolves after a time, or as soon as the signal aborts. */
export function sleep(ms: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const done = () => {
      clearTimeout(timer);
      signal.removeEventListener("abort", done);
      resolve();
    };
    const timer = setTimeout(done, signal.aborted ? 0 : ms);
    signal.addEventListener("abort", done);
  });
}

/** Waits longer after each failure, up to 5 s, and unevenly, so that tabs do not all come back at once. */
export function backOff(failures: number, signal: AbortSignal): Promise<void> {
  return sleep(Math.min(100 * 2 ** failures, 5000) * (0.5 + Math.random() / 2), signal);
}

/** Reports whether a request failed on its way, rather than by the host's decision. */
export function isTransient(error: unknown): boolean {
  return [Code.Unknown, Code.Unavailable, Code.DeadlineExceeded, Code.Internal].includes(ConnectError.from(error).code);
}

/** Three of the host's heartbeats. A stream that is silent for longer is dead. */
const silenceMs = 45_000;

/** Gives a signal that aborts with its parent, when stop is called, or when alive is not called for too long. */
export function watchdog(parent: AbortSignal): { signal: AbortSignal; alive(): void; stop(): void } {
  const controller = new AbortController();
  const stop = () => {
    clearTimeout(timer);
    controller.abort();
  };
  let timer = setTimeout(stop, silenceMs);
  const alive = () => {
    clearTimeout(timer);
    timer = setTimeout(stop, silenceMs);
  };
  return { signal: AbortSignal.any([parent, controller.signal]), alive, stop };
}
