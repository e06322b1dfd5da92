// Buttons, links, fields and bars.
import { h } from "../core/dom.js";
import { icon } from "./icons.js";
import { attempt } from "./toast.js";

/**
 * `kind` is "primary", "soft", "quiet" or "danger"; "square" shows the icon alone. While `run` works the button looks
 * busy and takes no second press. It is never `disabled`, which would drop the focus.
 */
export function button({ text, icon: name, run, kind = "", hint, label, off }) {
  const square = kind.includes("square");
  const attributes = {
    type: "button",
    class: `button ${kind}`,
    title: hint ?? (square && text),
    "aria-label": label ?? (square && text),
    "aria-disabled": off && "true",
    async onclick(event) {
      if (element.ariaDisabled || element.ariaBusy) return;
      element.ariaBusy = "true";
      await attempt(() => run(event)).finally(() => (element.ariaBusy = null));
    },
  };
  const element = h("button", attributes, name && icon(name), !square && h("span", text));
  return element;
}

export const link = ({ text, icon: name, href, kind = "", download }) =>
  h("a", { class: `button ${kind}`, href, download }, name && icon(name), h("span", text));

export function searchField(label, onSearch) {
  const input = h("input", {
    type: "search",
    placeholder: label,
    "aria-label": label,
    oninput: () => onSearch(input.value),
  });
  return h("label.search", icon("search"), input);
}

/** Opens the browser's file chooser; `attributes` are those of a file input. */
export function chooseFiles(attributes, take) {
  const input = h("input", { type: "file", ...attributes, onchange: () => attempt(() => take([...input.files])) });
  input.click();
}

export function setProgress(bar, done, total) {
  if (total) bar.value = done / total;
  else bar.removeAttribute("value");
}

export function meter(share, kind = "") {
  const level = h("span");
  level.style.width = `${share * 100}%`;
  return h("span", { class: `meter ${kind}`, "aria-hidden": "true" }, level);
}

export const picture = (src, alt = "") =>
  h("img.picture", { loading: "lazy", decoding: "async", draggable: "false", alt, src });
