// Short messages, seen and spoken.
import { ApiError } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { icon } from "./icons.js";

const SECONDS = 6;

/** Said by a screen reader, and not shown. */
export function announce(text) {
  document.getElementById("announcer").textContent = text;
}

export const clearToast = () => fill(document.querySelector("body > .toasts"));

/** An error stays until it is dismissed or another message comes. */
export function toast(text, { undo, error } = {}) {
  const region = document.querySelector("dialog[open] .toasts") ?? document.querySelector("body > .toasts"); // a dialog makes the rest inert
  const dismiss = () => element.isConnected && fill(region);
  const element = h(
    error ? "div.toast.error" : "div.toast",
    error && icon("alarm"),
    h("span", text),
    undo && h("button.button", { onclick: () => (dismiss(), attempt(undo)) }, "Undo"),
    error && h("button.button.square", { onclick: dismiss, "aria-label": "Dismiss" }, icon("close")),
  );
  const expire = () => (element.matches(":hover, :focus-within") ? setTimeout(expire, 1000) : dismiss());
  clearToast(); // an older Undo would now undo something else
  fill(region, element);
  if (!error) setTimeout(expire, SECONDS * 1000);
}

/** Runs something that the user asked for, and tells them if the server refuses. */
export async function attempt(work) {
  try {
    return await work();
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    toast(error.message, { error: true });
  }
}
