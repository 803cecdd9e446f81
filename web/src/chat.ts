import { apply, type Interrupt, type Message, read } from "./events.js";
import type { Tab } from "./tab.js";
import type { Transport } from "./transport.js";
import { backOff, randomId, watchdog } from "./util.js";

export type { Interrupt, Message };

export interface ChatOptions {
  transport: Pick<Transport, "chat">;
  /** A random id, or one that the application's Authorize hook knows. */
  threadId: string;
  /** Without a tab, runs have no browser tools. */
  tab?: Pick<Tab, "id" | "synced">;
  onChange(state: ChatState): void;
}

export interface ChatState {
  readonly messages: readonly Message[];
  /** Only an idle chat takes a message. */
  readonly status: "running" | "suspended" | "idle";
  readonly interrupts: readonly Interrupt[];
  /** Why the last request was refused, or the last run stopped short. */
  readonly error?: ChatError | undefined;
}

export class ChatError extends Error {
  constructor(
    readonly code: string,
    message: string,
  ) {
    super(message);
  }
}

/** The statuses with which a proxy puts a request off. */
const tryLater = [408, 429];

interface Request {
  messages?: Message[];
  resume?: { interruptId: string; status: "cancelled" }[];
}

/**
 * A thread on the agent host. It loads the thread, follows a run across lost
 * connections and changes of host, and carries on when a suspended run is woken.
 */
export class Chat {
  readonly #options: ChatOptions;
  #state: ChatState = { messages: [], status: "running", interrupts: [] };
  readonly #life = new AbortController();
  #following = new AbortController();

  constructor(options: ChatOptions) {
    this.#options = options;
    void this.#follow({});
  }

  get state(): ChatState {
    return this.#state;
  }

  /** Starts a turn, and resolves to whether the host took the message. If not, the state has the error. */
  async send(text: string): Promise<boolean> {
    if (this.#state.status !== "idle") {
      throw new ChatError("THREAD_BUSY", "Only an idle chat takes a message.");
    }
    this.#set({ status: "running", error: undefined });
    try {
      await this.#options.tab?.synced();
    } catch (error) {
      this.#set({ status: "idle", error: new ChatError("TAB_NOT_CONNECTED", (error as Error).message) });
      return false;
    }
    return this.#follow({ messages: [{ id: randomId(), role: "user", content: text }] });
  }

  /** Stops waiting for the interrupts: an approval is withdrawn, and the model is told. */
  async cancel(): Promise<boolean> {
    if (this.#state.status !== "suspended") {
      return false;
    }
    return this.#follow({ resume: this.#state.interrupts.map(({ id }) => ({ interruptId: id, status: "cancelled" })) });
  }

  /** Stops following. A run goes on without its client. */
  close(): void {
    this.#life.abort();
  }

  /** Sends a request until the host takes or refuses it, and then follows the thread until it is idle. */
  #follow(first: Request): Promise<boolean> {
    this.#following.abort();
    this.#following = new AbortController();
    const signal = AbortSignal.any([this.#life.signal, this.#following.signal]);
    return new Promise((resolve) => {
      let request = first;
      let failures = 0;
      const answered = (taken: boolean) => {
        request = {};
        resolve(taken);
      };
      const keepAsking = async () => {
        while (!signal.aborted) {
          const ended = await this.#stream(request, signal, answered).catch(() => false);
          if (ended && this.#state.status === "idle") {
            return;
          }
          failures = ended ? 0 : failures + 1;
          await backOff(failures, signal);
        }
      };
      void keepAsking().then(() => resolve(false));
    });
  }

  /** Makes one request, and reports whether it came to a proper end. */
  async #stream(request: Request, parent: AbortSignal, answered: (taken: boolean) => void): Promise<boolean> {
    const { transport, threadId, tab } = this.#options;
    const { signal, alive, stop } = watchdog(parent);
    const forwardedProps = { tabId: tab?.id, wait: true };
    try {
      const response = await transport.chat(
        { threadId, runId: randomId(), messages: [], forwardedProps, ...request },
        signal,
      );
      if (response.status >= 400 && response.status < 500 && !tryLater.includes(response.status)) {
        const refusal = await response.json().catch(() => ({ code: "REFUSED", message: `HTTP ${response.status}` }));
        // A run that another tab began is followed.
        const status = refusal.code === "THREAD_BUSY" ? "running" : "idle";
        this.#set({ status, interrupts: [], error: new ChatError(refusal.code, refusal.message) });
        answered(false);
        return true;
      }
      if (!response.ok || !response.body) {
        return false;
      }
      answered(true);
      for await (const event of read(response.body, alive)) {
        signal.throwIfAborted();
        if (event.type === "CUSTOM") {
          this.#set({ status: "suspended", interrupts: event.value.interrupts, error: undefined });
        }
        if (event.type === "RUN_FINISHED") {
          const { interrupts = [] } = event.outcome;
          this.#set({ status: interrupts.length > 0 ? "suspended" : "idle", interrupts, error: undefined });
          return true;
        }
        if (event.type === "RUN_ERROR" && event.code !== "UNAVAILABLE") {
          this.#set({ status: "idle", interrupts: [], error: new ChatError(event.code, event.message) });
          return true;
        }
        const messages = apply(this.#state.messages, event);
        if (messages !== this.#state.messages) {
          this.#set(
            event.type === "MESSAGES_SNAPSHOT" ? { messages } : { messages, status: "running", interrupts: [] },
          );
        }
      }
      return false;
    } finally {
      stop();
    }
  }

  #set(changes: Partial<ChatState>): void {
    this.#state = { ...this.#state, ...changes };
    this.#options.onChange(this.#state);
  }
}
