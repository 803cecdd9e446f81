import { createTransport, Tab } from "@connect-agent/web";
import { confirm } from "./confirm.js";
import { mountCopilot } from "./copilot.js";
import { byId } from "./dom.js";
import { mountInvoices } from "./invoices.js";

const config: { backend: string; host: string; model: string } = await (await fetch("/config.json")).json();
const user = new URLSearchParams(location.search).get("user") ?? "alice";
byId("user").textContent = user;
byId("model").textContent = config.model;

const transport = createTransport({
  backend: config.backend,
  host: config.host,
  fetch: (input, init) => {
    const headers = new Headers(init?.headers);
    headers.set("Authorization", `Bearer demo-${user}`);
    return fetch(input, { ...init, headers });
  },
});
const tab = new Tab({ transport, app: "invoices", build: "1", confirm });

const refresh = mountInvoices(transport, tab);
mountCopilot(transport, tab, refresh);
