// The bar that acts on the selected photos.
import { h, refill } from "../core/dom.js";
import { number } from "../core/words.js";
import { button } from "../ui/controls.js";
import { announce } from "../ui/toast.js";

export const actionButton = ({ text, icon, key }, run, kind) =>
  button({ text, icon, kind, run, hint: `${text} (${key.toUpperCase()})` });

export function drawSelectionBar(grid) {
  const { bar, selected } = grid;
  const actions = selected.length ? grid.actionsFor(selected) : [];
  const words = `${number(selected.length)} selected`;
  if (!selected.length && bar.contains(document.activeElement)) document.activeElement.blur();
  bar.hidden = !selected.length;
  refill(bar, [words, actions.map((action) => action.text)], () => {
    if (selected.length) announce(words);
    return [
      h("strong", words),
      h(
        "div.row",
        actions.map((action) => actionButton(action, () => grid.action(grid.selected, action.key)?.())),
      ),
      button({ text: "Select nothing", icon: "close", kind: "square", run: () => grid.selectNothing() }),
    ];
  });
}
