// What the pointer and the keyboard do in a grid.
import { onKeys } from "../core/keys.js";
import { neighbour } from "./layout.js";
import { openPreview } from "./preview.js";

const MOVES = ["ArrowLeft", "ArrowRight", "ArrowUp", "ArrowDown", "Home", "End"];

function between(grid, first, second) {
  const ids = [...grid.places.keys()];
  const [from, to] = [ids.indexOf(first), ids.indexOf(second)].sort((one, other) => one - other);
  return ids.slice(from < 0 ? to : from, to + 1);
}

function move(grid, key, extend) {
  const id = neighbour(grid.layout, grid.places.get(grid.cursor), key)?.id ?? grid.cursor;
  if (extend) grid.select(between(grid, grid.cursor, id), true);
  grid.moveTo(id);
}

function toggle(grid, items) {
  const ids = items.map((item) => item.id);
  grid.select(ids, !ids.every((id) => grid.selection.has(id)));
}

function commandFor(grid, key, { target, repeat }) {
  if (!grid.current || !grid.element.isConnected) return null;
  const [bare, shifted] = [key.replace(/^Shift\+/, ""), key.startsWith("Shift+")];
  const onTile = target.matches(".tile");
  if (key === "Escape") return () => grid.selectNothing();
  if (key === "j" || key === "k" || key === "ArrowRight" || key === "ArrowLeft")
    return () => (onTile ? move(grid, key) : grid.moveTo(grid.cursor));
  if (onTile && MOVES.includes(bare)) return () => move(grid, bare, shifted);
  if (repeat) return null;
  if (onTile && key === " ") return () => toggle(grid, [grid.current]);
  if (onTile && key === "Enter") return () => openPreview(grid);
  if (onTile && key === "a") return () => toggle(grid, grid.currentGroup.items);
  if (onTile && key === "Ctrl+a")
    return () =>
      toggle(
        grid,
        grid.groups.flatMap((group) => group.items),
      );
  if (shifted) return grid.action(target.closest(".group")?.group.items ?? [], bare);
  return grid.action(grid.selection.size ? grid.selected : onTile ? [grid.current] : [], key === "Delete" ? "d" : key);
}

export function listen(grid, signal) {
  const idAt = (event) => event.target.closest(".tile")?.dataset.key;
  let anchor = null;

  grid.element.addEventListener("focusin", (event) => (grid.cursor = idAt(event) ?? grid.cursor));
  grid.element.addEventListener(
    "dblclick",
    (event) => idAt(event) && !event.target.closest(".enlarge") && openPreview(grid),
  );
  grid.element.addEventListener("click", (event) => {
    const id = idAt(event);
    if (!id) return;
    grid.cursor = id;
    if (event.target.closest(".enlarge")) return openPreview(grid);
    if (event.shiftKey) grid.select(between(grid, anchor, id), true);
    else toggle(grid, [grid.current]);
    anchor = id;
  });
  onKeys(document, (key, event) => grid.undoer(key) || commandFor(grid, key, event), signal);
}
