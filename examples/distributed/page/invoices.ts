import { Refusal, type Tab, type Transport } from "@connect-agent/web";
import { createClient } from "@connectrpc/connect";
import { byId, element } from "./dom.js";
import { type Invoice, InvoiceService } from "./gen/billing/v1/invoices_pb.js";
import { PageService } from "./gen/billing/v1/page_pb.js";

const dollars = (cents: number) => (cents / 100).toLocaleString("en-US", { style: "currency", currency: "USD" });
const day = (date: string) => new Date(date).toLocaleDateString("en-US", { dateStyle: "medium", timeZone: "UTC" });

/** Shows the invoices and offers them to the copilot. It returns the function that reads them again. */
export function mountInvoices(transport: Transport, tab: Tab): () => Promise<void> {
  const client = createClient(InvoiceService, transport.backend);
  let invoices: Invoice[] = [];
  let selected = "";
  let highlighted = "";

  tab.register(PageService.method.getSelection, () => ({ invoiceId: selected }));
  tab.register(PageService.method.highlight, ({ invoiceId }) => {
    if (!invoices.some(({ id }) => id === invoiceId)) {
      throw new Refusal("That invoice is not on the page.");
    }
    highlighted = invoiceId;
    render();
    return {};
  });
  tab.register(PageService.method.writeNotes, ({ text }) => {
    byId<HTMLTextAreaElement>("notes").value = text;
    return {};
  });
  const payment = tab.bind(InvoiceService.method.pay, {}, { unavailable: "The invoices are loading." });

  function bindPayment(invoice: Invoice | undefined) {
    if (!invoice || invoice.paid) {
      payment.update({}, { unavailable: invoice ? "The selected invoice is paid." : "No invoice is selected." });
    } else {
      payment.update({ invoiceId: invoice.id, amountCents: invoice.amountCents });
    }
  }

  function render() {
    bindPayment(invoices.find(({ id }) => id === selected));
    const open = invoices.filter(({ paid }) => !paid);
    byId("outstanding").textContent = dollars(open.reduce((sum, { amountCents }) => sum + amountCents, 0));
    byId("open").textContent = String(open.length);
    byId("next").textContent = open[0] ? day(open[0].due) : "None";
    byId("invoices").replaceChildren(...invoices.map(row));
  }

  function row({ id, vendor, summary, amountCents, due, paid }: Invoice) {
    const onclick = () => {
      selected = id;
      render();
      byId(id).querySelector("input")?.focus();
    };
    const cell = (className: string, ...children: (Node | string)[]) => element("td", { className }, ...children);
    return element(
      "tr",
      { id, onclick, className: `${id === selected ? "selected" : ""} ${id === highlighted ? "highlighted" : ""}` },
      cell("", element("input", { type: "radio", name: "invoice", checked: id === selected, ariaLabel: id })),
      cell("number", id),
      cell("", element("strong", {}, vendor), element("small", {}, summary)),
      cell("", day(due)),
      cell("amount", dollars(amountCents)),
      cell("", element("span", { className: paid ? "badge completed" : "badge" }, paid ? "Paid" : "Open")),
    );
  }

  async function refresh() {
    try {
      ({ invoices } = await client.list({}));
      byId("problem").textContent = "";
    } catch (error) {
      invoices = [];
      byId("problem").textContent = `The invoices cannot be read: ${(error as Error).message}`;
    }
    render();
  }

  void refresh();
  return refresh;
}
