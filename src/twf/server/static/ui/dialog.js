// Modal dialogs, on the native element, which traps the focus and gives it back.
import { h } from "../core/dom.js";
import { status } from "../core/status.js";
import { tidy } from "../core/words.js";
import { button } from "./controls.js";

let made = 0;

/** `build(close)` gives the content. Resolves to what `close` is given, or to undefined if the dialog is dismissed. */
export function openDialog(title, build, kind = "") {
  return new Promise((resolve) => {
    const id = `dialog-${++made}`;
    const dialog = h("dialog", {
      class: kind,
      "aria-labelledby": id,
      closedby: "any",
      tabindex: "-1",
      onclose: () => close(),
    });
    function close(answer) {
      dialog.close();
      dialog.remove();
      resolve(answer);
    }
    dialog.append(h("h2", { id }, title), ...build(close, dialog));
    document.body.append(dialog);
    dialog.showModal();
  });
}

export const cancelButton = (close, text = "Cancel") => button({ text, run: () => close() });

/** True for yes, false for no, undefined if dismissed. The focus starts on no. */
export const ask = ({ title, text, yes, no = "Cancel", danger }) =>
  openDialog(title, (close) => [
    h("p", text),
    h(
      "footer",
      button({ text: no, run: () => close(false) }),
      button({ text: yes, kind: danger ? "danger" : "primary", run: () => close(true) }),
    ),
  ]);

export const nameField = (attributes) =>
  h("input", {
    type: "text",
    dir: "auto",
    autocomplete: "off",
    spellcheck: "false",
    maxlength: status.health.limits.name,
    ...attributes,
  });

export const askName = ({ title, value, yes }) =>
  openDialog(title, (close) => {
    const input = nameField({ value, required: true, "aria-label": "New name", onfocus: () => input.select() });
    const onsubmit = (event) => {
      event.preventDefault();
      if (tidy(input.value)) close(tidy(input.value));
    };
    return [h("form", { onsubmit }, input, h("footer", cancelButton(close), h("button.button.primary", yes)))];
  });
