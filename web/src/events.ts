/** A message of the thread, in AG-UI's form. */
export interface Message {
  id: string;
  role: "user" | "assistant" | "tool";
  /** For a tool, the JSON that the model was given. */
  content: string;
  toolCalls?: { id: string; function: { name: string; arguments: string } }[];
  toolCallId?: string;
}

/** A call for which the run is suspended. */
export interface Interrupt {
  id: string;
  reason: "approval-required" | "outcome-unknown";
  message: string;
  toolCallId: string;
  expiresAt?: string;
  /** The url leads to the approval in the console. */
  metadata?: { approvalId: string; url: string };
}

/** The AG-UI events that the host sends. */
export type ChatEvent =
  | { type: "RUN_STARTED" | "TEXT_MESSAGE_END" | "TOOL_CALL_END" }
  | { type: "MESSAGES_SNAPSHOT"; messages: Message[] }
  | { type: "TEXT_MESSAGE_START"; messageId: string }
  | { type: "TEXT_MESSAGE_CONTENT"; messageId: string; delta: string }
  | { type: "TOOL_CALL_START"; toolCallId: string; toolCallName: string; parentMessageId: string }
  | { type: "TOOL_CALL_ARGS"; toolCallId: string; delta: string }
  | { type: "TOOL_CALL_RESULT"; messageId: string; toolCallId: string; content: string }
  | { type: "CUSTOM"; name: "waiting"; value: { interrupts: Interrupt[] } }
  | { type: "RUN_FINISHED"; outcome: { interrupts?: Interrupt[] } }
  | { type: "RUN_ERROR"; code: string; message: string };

/** Returns the messages after an event. The host streams one message at a time, always the last. */
export function apply(messages: readonly Message[], event: ChatEvent): readonly Message[] {
  const revise = (id: string | undefined, change: (message: Message) => Partial<Message>) => {
    const last = messages.at(-1);
    const [earlier, message] =
      last && last.id === id
        ? [messages.slice(0, -1), last]
        : [messages, { id: id ?? "", role: "assistant", content: "" } as const];
    return [...earlier, { ...message, ...change(message) }];
  };
  switch (event.type) {
    case "MESSAGES_SNAPSHOT":
      return event.messages;
    case "TEXT_MESSAGE_CONTENT":
      return revise(event.messageId, ({ content }) => ({ content: content + event.delta }));
    case "TOOL_CALL_START":
      return revise(event.parentMessageId, ({ toolCalls = [] }) => ({
        toolCalls: [...toolCalls, { id: event.toolCallId, function: { name: event.toolCallName, arguments: "" } }],
      }));
    case "TOOL_CALL_ARGS":
      return revise(messages.at(-1)?.id, ({ toolCalls = [] }) => ({
        toolCalls: toolCalls.map(({ id, function: { name, arguments: text } }) => ({
          id,
          function: { name, arguments: id === event.toolCallId ? text + event.delta : text },
        })),
      }));
    case "TOOL_CALL_RESULT":
      return [...messages, { id: event.messageId, role: "tool", content: event.content, toolCallId: event.toolCallId }];
    default:
      return messages;
  }
}

/** Yields the events of a response, and calls alive for everything that arrives. */
export async function* read(body: ReadableStream<Uint8Array>, alive: () => void): AsyncGenerator<ChatEvent> {
  const reader = body.getReader();
  const decoder = new TextDecoder();
  let partial = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    alive();
    const lines = decoder.decode(chunk.value, { stream: true }).split("\n");
    lines[0] = partial + lines[0];
    partial = lines.pop() ?? "";
    for (const line of lines.filter((line) => line.startsWith("data:"))) {
      yield JSON.parse(line.slice("data:".length)) as ChatEvent;
    }
  }
}
