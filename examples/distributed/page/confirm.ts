import type { Confirmation } from "@connect-agent/web";
import { element } from "./dom.js";

/** Asks the user about one call, in a dialog of its own. */
export function confirm({ title, reason, input, signal }: Confirmation): Promise<boolean> {
  const dialog = element(
    "dialog",
    {},
    element("h2", {}, title),
    element("p", {}, reason),
    element("pre", {}, input),
    element("button", { value: "decline", onclick: () => dialog.close() }, "Decline"),
    element("button", { value: "allow", className: "primary", onclick: () => dialog.close("allow") }, "Allow"),
  );
  signal.addEventListener("abort", () => dialog.close());
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "allow");
    };
  });
}
