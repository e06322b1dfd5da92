// The list of keyboard shortcuts.
import { h } from "../core/dom.js";
import { cancelButton, openDialog } from "./dialog.js";

const SHORTCUTS = {
  "Among photos": [
    ["Go to another photo", "←", "↑", "↓", "→"],
    ["Go to another group", "J", "K"],
    ["Select a photo", "Space"],
    ["Select several", "Shift", "→"],
    ["Select the group", "A"],
    ["Select nothing", "Esc"],
    ["Look closer", "Enter"],
  ],
  "With the selection, or the photo in focus": [
    ["Confirm the suggestion", "C"],
    ["Move to a class, or name", "M"],
    ["Discard or remove", "D"],
    ["Put back to review", "B"],
    ["The same for its whole group", "Shift", "C M D B"],
    ["Undo, in the inbox", "U"],
  ],
  Anywhere: [
    ["Go to a screen", "1", "2", "3", "4", "5"],
    ["Show this list", "?"],
  ],
};

const line = ([what, ...keys]) =>
  h(
    "div",
    h("dt", what),
    h(
      "dd",
      keys.map((key) => h("kbd", key)),
    ),
  );

export const showShortcuts = () =>
  openDialog(
    "Keyboard shortcuts",
    (close) => [
      h(
        "div.columns",
        Object.entries(SHORTCUTS).map(([title, lines]) => h("section", h("h3", title), h("dl", lines.map(line)))),
      ),
      h("footer", cancelButton(close, "Close")),
    ],
    "shortcuts",
  );
