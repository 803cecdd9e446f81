import type { DescMessage, DescMethod, DescMethodUnary, MessageInitShape } from "@bufbuild/protobuf";
import { type Client, Code, ConnectError, createClient } from "@connectrpc/connect";
import { boundJson } from "./bound.js";
import { type TabCall, TabService } from "./gen/agent/v1/host_pb.js";
import { type Answer, type Confirm, type Handler, run, type Serve, serve } from "./run.js";
import type { Transport } from "./transport.js";
import { backOff, isTransient, randomId, sleep, watchdog } from "./util.js";

export interface TabOptions {
  transport: Pick<Transport, "host">;
  /** With build, names one of the host's known builds. */
  app: string;
  build: string;
  /** Asks the user about a call that needs confirmation. Without it, such calls are declined. */
  confirm?: Confirm;
  /** Hears of the host's refusals and of what handlers throw. The default is console.error. */
  onError?: (error: unknown) => void;
}

/** How a registration stands. */
export interface State {
  /** Tells several instances apart. */
  label?: string | undefined;
  /** Why it cannot be used in the page's present state. The model is told. */
  unavailable?: string | undefined;
  /** The user lacks the permission. The model is told nothing, not even that it exists. */
  hidden?: boolean | undefined;
}

export interface Registration {
  /** Replaces the state. */
  update(state: State): void;
  unregister(): void;
}

export interface Binding<I extends DescMessage> {
  /** Replaces the values and the state. If a value does not fit its field, it throws and nothing is bound. */
  update(values: MessageInitShape<I>, state?: State): void;
  unregister(): void;
}

interface Mount {
  method: string;
  state: State;
  bound: string;
  serve?: Serve;
}

const requestTimeoutMs = 10_000;
const finishAttempts = 10;

/** This document's session with the agent host. It connects at once, and again whenever the connection is lost. */
export class Tab {
  /** New for each document. Do not store it: a reloaded page is another tab. */
  readonly id = randomId();

  readonly #options: TabOptions;
  readonly #client: Client<typeof TabService>;
  readonly #onError: (error: unknown) => void;
  readonly #life = new AbortController();
  readonly #mounts = new Map<string, Mount>();
  readonly #running = new Set<string>();
  readonly #waiters = new Set<() => void>();
  #connection: { id: string; drop(): void } | undefined;
  /** The registrations that the host has, as JSON. */
  #announced = "";
  #announcing = false;

  constructor(options: TabOptions) {
    this.#options = options;
    this.#client = createClient(TabService, options.transport.host);
    this.#onError = options.onError ?? console.error;
    // What is registered in this same task goes with the first request.
    queueMicrotask(() => void this.#stayConnected());
  }

  /** Serves a method of a browser service until it is unregistered. */
  register<I extends DescMessage, O extends DescMessage>(
    method: DescMethodUnary<I, O>,
    handler: Handler<I, NoInfer<O>>,
    state: State = {},
  ): Registration {
    const { change, unregister } = this.#mount(method, { state, bound: "", serve: serve(method, handler) });
    return { update: (state) => change({ state }), unregister };
  }

  /** Offers a contextual capability of the backend, and supplies its bound fields. */
  bind<I extends DescMessage>(
    method: DescMethod & { input: I },
    values: MessageInitShape<NoInfer<I>>,
    state: State = {},
  ): Binding<I> {
    const schema: I = method.input;
    const { change, unregister } = this.#mount(method, { state, bound: boundJson(schema, values) });
    const update: Binding<I>["update"] = (values, state = {}) => {
      change({ state, bound: "{}" }); // If the new values throw, the old ones must not stay.
      change({ bound: boundJson(schema, values) });
    };
    return { update, unregister };
  }

  /** Resolves once the host knows the page as it is now. It rejects if that takes 10 s, or the tab is closed. */
  async synced(): Promise<void> {
    const signal = AbortSignal.any([this.#life.signal, AbortSignal.timeout(requestTimeoutMs)]);
    while (!this.#connection || this.#announcing) {
      if (signal.aborted) {
        throw this.#life.signal.reason ?? new Error("The agent host cannot be reached.");
      }
      await new Promise<void>((resolve) => {
        this.#waiters.add(resolve);
        signal.onabort = () => resolve();
      });
    }
  }

  /** Ends the session for good. */
  close(): void {
    this.#connection = undefined;
    this.#life.abort(new Error("The tab is closed."));
  }

  #mount(method: DescMethod, initial: Omit<Mount, "method">) {
    const id = randomId();
    const mount: Mount = { method: `${method.parent.typeName}.${method.name}`, ...initial };
    this.#mounts.set(id, mount);
    void this.#announce();
    return {
      change: (changes: Partial<Mount>) => {
        Object.assign(mount, changes);
        void this.#announce();
      },
      unregister: () => {
        this.#mounts.delete(id);
        void this.#announce();
      },
    };
  }

  #registrations() {
    return [...this.#mounts]
      .filter(([, { state }]) => !state.hidden)
      .map(([id, { method, bound, state }]) => ({
        id,
        method,
        bound,
        label: state.label ?? "",
        unavailable: state.unavailable ?? "",
      }));
  }

  /** Sends the registrations until the host has the latest, one request at a time so that none overtakes another. */
  async #announce(): Promise<void> {
    if (this.#announcing) {
      return;
    }
    this.#announcing = true;
    await undefined; // Changes that are made together go together.
    for (let connection = this.#connection; connection; connection = this.#connection) {
      const registrations = this.#registrations();
      const json = JSON.stringify(registrations);
      if (json === this.#announced) {
        break;
      }
      this.#announced = json;
      try {
        await this.#client.announceTab({ tabId: this.id, connectionId: connection.id, registrations }, this.#limits());
      } catch {
        connection.drop(); // The next connection brings the registrations, or is refused with the reason.
      }
    }
    this.#announcing = false;
    for (const wake of this.#waiters) {
      wake();
    }
    this.#waiters.clear();
  }

  async #stayConnected(): Promise<void> {
    const { signal } = this.#life;
    for (let failures = 0; !signal.aborted; failures++) {
      try {
        await this.#listen(() => {
          failures = 0;
        });
      } catch (thrown) {
        const error = ConnectError.from(thrown);
        if (!isTransient(error) && error.code !== Code.Canceled && error.code !== Code.FailedPrecondition) {
          this.#onError(error);
        }
        if (error.code === Code.NotFound || error.code === Code.InvalidArgument) {
          this.#life.abort(error); // The host does not know this build, or something in it.
        }
      }
      await backOff(failures, signal);
    }
  }

  async #listen(onConnected: () => void): Promise<void> {
    const { signal, alive, stop } = watchdog(this.#life.signal);
    const { app, build } = this.#options;
    const registrations = this.#registrations();
    const drop = () => {
      stop();
      if (this.#connection?.drop === drop) {
        this.#connection = undefined;
      }
    };
    try {
      for await (const { connectionId, call } of this.#client.connectTab(
        { app, build, tabId: this.id, registrations },
        { signal },
      )) {
        alive();
        if (connectionId) {
          this.#connection = { id: connectionId, drop };
          this.#announced = JSON.stringify(registrations);
          onConnected();
          void this.#announce();
        }
        if (call && !this.#running.has(call.id)) {
          this.#running.add(call.id);
          this.#answer(call)
            .catch(this.#onError)
            .finally(() => this.#running.delete(call.id));
        }
      }
    } finally {
      drop();
    }
  }

  async #answer(call: TabCall): Promise<void> {
    const { signal } = this.#life;
    let startedOn: string | undefined;
    const answer = await run(call, {
      signal,
      confirm: this.#options.confirm,
      onError: this.#onError,
      find: () => {
        const mount = this.#mounts.get(call.registrationId);
        return mount?.state.hidden || mount?.state.unavailable ? undefined : mount?.serve;
      },
      start: async (confirmed) => {
        await this.synced();
        startedOn = this.#connection?.id ?? "";
        const request = { tabId: this.id, connectionId: startedOn, callId: call.id, confirmed };
        await this.#client.startTabCall(request, this.#limits());
      },
    });
    if (answer) {
      // What the call changed is rendered and announced before the model's next step.
      await sleep(0, signal);
      await this.synced();
      await this.#finish(call, startedOn ?? this.#connection?.id ?? "", answer);
    }
  }

  /** Gives the answer to whichever host is there. Repeating it is safe. */
  async #finish(call: TabCall, connectionId: string, answer: Answer): Promise<void> {
    const request = { tabId: this.id, connectionId, callId: call.id, registrationId: call.registrationId, ...answer };
    for (let attempt = 1; ; attempt++) {
      try {
        await this.#client.finishTabCall(request, this.#limits());
        return;
      } catch (error) {
        if (!isTransient(error) || attempt === finishAttempts) {
          throw error;
        }
        await backOff(attempt, this.#life.signal);
      }
    }
  }

  #limits() {
    return { signal: this.#life.signal, timeoutMs: requestTimeoutMs };
  }
}
