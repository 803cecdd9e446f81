export { Chat, ChatError, type ChatOptions, type ChatState, type Interrupt, type Message } from "./chat.js";
export { type Confirm, type Confirmation, type Handler, Refusal } from "./run.js";
export { type Binding, type Registration, type State, Tab, type TabOptions } from "./tab.js";
export { createTransport, type Transport, type TransportOptions } from "./transport.js";
