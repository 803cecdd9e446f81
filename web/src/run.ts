import {
  create,
  type DescMessage,
  type DescMethodUnary,
  fromBinary,
  type MessageInitShape,
  type MessageShape,
  toBinary,
} from "@bufbuild/protobuf";
import { type TabCall, type TabConfirmation, TabFailure } from "./gen/agent/v1/host_pb.js";

/**
 * Serves a browser capability. The input has passed the host's validation. The
 * signal aborts when the host stops waiting.
 */
export type Handler<I extends DescMessage, O extends DescMessage> = (
  input: MessageShape<I>,
  context: { signal: AbortSignal },
) => MessageInitShape<O> | Promise<MessageInitShape<O>>;

/**
 * A handler throws this to say that it changed nothing, and why. The model reads
 * the message. Of any other error it reads nothing, and an action's outcome is unknown.
 */
export class Refusal extends Error {}

/** A question to the user. All of it is plain text, and a model wrote the input. */
export interface Confirmation {
  title: string;
  reason: string;
  /** The whole input, as JSON. */
  input: string;
  /** Aborts when the question has expired: take it off the screen. */
  signal: AbortSignal;
}

/** Asks the user about one call. */
export type Confirm = (confirmation: Confirmation) => boolean | Promise<boolean>;

export interface Answer {
  output?: Uint8Array;
  failure?: TabFailure;
  message?: string;
}

/** A handler with its messages in binary form. */
export type Serve = (input: Uint8Array, signal: AbortSignal) => Promise<Uint8Array>;

export function serve<I extends DescMessage, O extends DescMessage>(
  method: DescMethodUnary<I, O>,
  handler: Handler<I, O>,
): Serve {
  return async (input, signal) =>
    toBinary(method.output, create(method.output, await handler(fromBinary(method.input, input), { signal })));
}

/** What a call needs of its tab. */
export interface Stage {
  /** Returns the registration's handler, if it is mounted and available. */
  find(): Serve | undefined;
  /** Asks the host's leave, and throws without it. */
  start(confirmed: boolean): Promise<void>;
  confirm: Confirm | undefined;
  onError(error: unknown): void;
  signal: AbortSignal;
}

/** Runs one call, and returns what to tell the host, if anything. */
export async function run(call: TabCall, stage: Stage): Promise<Answer | undefined> {
  if (call.confirmation && stage.find()) {
    const confirmed = await ask(call.confirmation, stage);
    if (confirmed !== true) {
      return confirmed === false ? { failure: TabFailure.DECLINED } : undefined;
    }
  }
  if (!stage.find()) {
    return { failure: TabFailure.STALE };
  }
  await stage.start(call.confirmation !== undefined);
  const handler = stage.find();
  if (!handler) {
    return { failure: TabFailure.STALE };
  }
  try {
    const output = await handler(call.input, AbortSignal.any([stage.signal, AbortSignal.timeout(call.timeoutMs)]));
    return output.length > call.maxOutputBytes ? { failure: TabFailure.TOO_LARGE } : { output };
  } catch (error) {
    if (error instanceof Refusal) {
      return { failure: TabFailure.REFUSED, message: error.message.slice(0, 1000) };
    }
    stage.onError(error);
    return { failure: TabFailure.CRASHED };
  }
}

/** Returns the user's answer, or undefined if it did not come in time. */
async function ask({ title, reason, input, expiresInMs }: TabConfirmation, stage: Stage): Promise<boolean | undefined> {
  const signal = AbortSignal.any([stage.signal, AbortSignal.timeout(expiresInMs)]);
  const expired = new Promise<undefined>((resolve) => signal.addEventListener("abort", () => resolve(undefined)));
  try {
    if (!stage.confirm) {
      throw new Error(`"${title}" needs the user's confirmation, and the Tab has no confirm option`);
    }
    const answer = await Promise.race([stage.confirm({ title, reason, input, signal }), expired]);
    return signal.aborted ? undefined : answer === true;
  } catch (error) {
    stage.onError(error);
    return false;
  }
}
