// The parts that every screen shares: its heading, notices, and what stands in for missing content.
import { get } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { button, link } from "./controls.js";
import { icon } from "./icons.js";

export const heading = (title, text, ...controls) =>
  h("header.heading", h("div", h("h1", title), text && h("p", text)), h("div.row", controls));

/** On a phone its buttons shrink to their icons, and stay beside the title. */
export function compactHeading(...parts) {
  const element = heading(...parts);
  element.classList.add("compact");
  return element;
}

export const backLink = (text, href) => link({ text, href, icon: "back", kind: "quiet back" });

export const state = ({ icon: name, title, text, tone = "" }, ...controls) =>
  h(
    "div",
    { class: `state ${tone}` },
    h("span.emblem", icon(name)),
    h("h2", title),
    text && h("p", text),
    h("div.row", controls),
  );

export const busyState = (text) => h("div.state.busy", { role: "status" }, h("span.spinner"), h("p", text));

export const errorState = (error, retry) =>
  state(
    { icon: "alarm", tone: "bad", title: "That didn’t work", text: error.message },
    button({ text: "Try again", run: retry }),
  );

export const noModelState = (name, text) =>
  state(
    { icon: name, title: "Nothing learned yet", text },
    link({ text: "Go to the inbox", href: "#inbox", kind: "primary" }),
  );

/** `tone` is "", "good", "warn" or "bad". */
export const notice = ({ icon: name = "info", tone = "" }, body, ...controls) =>
  h("div", { class: `notice ${tone}` }, icon(name), h("div", body), controls.length > 0 && h("div.row", controls));

/** Returns a function that fetches `path` and passes the answer to `draw`; until then `place` shows the wait or the error. */
export function loader(place, path, text, draw, signal) {
  let latest = 0;
  return async function load() {
    const turn = ++latest;
    if (turn === 1) fill(place, busyState(text));
    const { answer, error } = await get(path).then(
      (answer) => ({ answer }),
      (error) => ({ error }),
    );
    if (turn !== latest || signal.aborted) return;
    if (error) fill(place, errorState(error, load));
    else draw(answer);
  };
}
