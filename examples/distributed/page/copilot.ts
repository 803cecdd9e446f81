import { Chat, type ChatState, type Interrupt, type Message, type Tab, type Transport } from "@connect-agent/web";
import { byId, element } from "./dom.js";

/** Shows the chat, and calls onIdle after each run. */
export function mountCopilot(transport: Transport, tab: Tab, onIdle: () => void): void {
  // The thread is in the address, so it outlasts a reload. The tab does not.
  const threadId = location.hash.slice(1) || crypto.randomUUID();
  history.replaceState(null, "", `#${threadId}`);
  const chat = new Chat({ transport, tab, threadId, onChange: render });
  const input = byId<HTMLInputElement>("request");

  byId<HTMLFormElement>("ask").onsubmit = async (event) => {
    event.preventDefault();
    const typed = event.submitter?.id === "send";
    const text = typed ? input.value.trim() : (event.submitter?.textContent ?? "");
    if (text && (await chat.send(text)) && typed) {
      input.value = "";
    }
  };

  function render({ messages, status, interrupts, error }: ChatState) {
    const results = new Map(messages.map((message) => [message.toolCallId, message]));
    const entries = messages.flatMap(({ role, content, toolCalls = [] }) => [
      ...(role !== "tool" && content ? [element("p", { className: role }, content)] : []),
      ...toolCalls.map(({ id, function: { name } }) =>
        toolCall(
          name,
          results.get(id),
          interrupts.find(({ toolCallId }) => toolCallId === id),
        ),
      ),
    ]);
    const log = byId("log");
    log.replaceChildren(
      ...entries,
      ...interrupts.map(waiting),
      ...(error ? [element("p", { className: "error" }, error.message)] : []),
    );
    log.scrollTop = log.scrollHeight;
    log.dataset.status = status;
    for (const button of Array.from(byId("ask").querySelectorAll("button"))) {
      button.disabled = status !== "idle";
    }
    if (status === "idle") {
      onIdle();
    }
  }

  function waiting({ message, metadata }: Interrupt) {
    return element(
      "div",
      { className: "interrupt" },
      element("strong", {}, metadata ? "Waiting for approval" : "The outcome is not known yet"),
      element("span", {}, `${message} The chat carries on by itself.`),
      ...(metadata
        ? [
            element("a", { href: metadata.url, target: "_blank", className: "primary" }, "Open the console"),
            element("small", {}, "Sign in there with the token ", element("code", {}, "demo-finance"), "."),
          ]
        : []),
      element("button", { onclick: () => chat.cancel() }, metadata ? "Withdraw" : "Stop waiting"),
    );
  }
}

function toolCall(name: string, result: Message | undefined, interrupt: Interrupt | undefined) {
  const status: string = result ? JSON.parse(result.content).status : (interrupt?.reason ?? "running");
  return element(
    "div",
    { className: "call", title: result?.content ?? "" },
    element("code", {}, name),
    element("small", {}, name.startsWith("page_") ? "this tab" : "backend"),
    element("span", { className: `badge ${status}` }, status),
  );
}
