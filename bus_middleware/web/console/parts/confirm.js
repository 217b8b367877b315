// A question that must be answered before something is done.

import { button, h, prose, set, show } from "../dom.js";

/** Runs `work` on a yes, and stays open with its error if it fails. It closes when `signal` aborts. */
export function confirmThen({ question, consequence, label, style }, work, signal) {
  const problem = set(h("p.bad"), { role: "alert" });
  const close = () => dialog.close();
  const onclick = () => work().then(close, (error) => show(problem, prose(error.message)));
  const buttons = h("div.actions", button("", "Cancel", { onclick: close }), button(style, label, { onclick }));
  const dialog = h("dialog.panel", h("h2", question), h("p", consequence), problem, buttons);
  set(dialog, { ariaLabel: question, onclose: () => dialog.remove() });
  signal.addEventListener("abort", close);
  document.body.append(dialog);
  dialog.showModal();
}
