// Where each group and photo lies, by arithmetic alone, so that only those in sight need elements.

// In rem: the room around a group's photos, with its heading beside them or above, and the least size of a photo.
const BESIDE = { left: 16.5, head: 1.25, foot: 1.25, gap: 0.5, least: 8 };
const ABOVE = { left: 0, head: 4.5, foot: 1, gap: 0.375, least: 6.25 };
const BESIDE_FROM = 46;
const FOLDED_ROWS = 3;

/** A folded group shows its first rows, and gives the last cell to a button for the rest. */
export function layOut(groups, width, rem, isFolded) {
  const beside = width >= BESIDE_FROM * rem;
  const [left, head, foot, gap, least] = Object.values(beside ? BESIDE : ABOVE).map((size) => size * rem);
  const columns = Math.max(2, Math.floor((width - left + gap) / (least + gap)));
  const step = (width - left + gap) / columns;
  const room = FOLDED_ROWS * columns;
  let height = 0;
  const boxes = groups.map((group) => {
    const items = isFolded(group) && group.items.length > room + columns ? group.items.slice(0, room - 1) : group.items;
    const top = height;
    height += head + foot + Math.ceil(items.length / columns) * step - gap;
    return { group, items, top, bottom: height };
  });
  return { boxes, height, columns, step, gap, left, head, beside };
}

/** The range of a box's items that lies between two heights. */
export function itemsBetween({ columns, step, head }, box, top, bottom) {
  const row = (y) => Math.max(0, (y - box.top - head) / step);
  return [Math.floor(row(top)) * columns, Math.min(box.items.length, Math.ceil(row(bottom)) * columns)];
}

/** The item that a key leads to from the place `[box, index]`, if any. */
export function neighbour({ boxes, columns }, [at, index], key) {
  const [before, { items }, after] = [boxes[at - 1]?.items, boxes[at], boxes[at + 1]?.items];
  const column = index % columns;
  const lastRow = (list) => Math.floor((list.length - 1) / columns) * columns;
  const nearest = (list, wanted) => list[Math.min(wanted, list.length - 1)];
  switch (key) {
    case "ArrowLeft":
      return items[index - 1] ?? before?.at(-1);
    case "ArrowRight":
      return items[index + 1] ?? after?.[0];
    case "ArrowUp":
      return items[index - columns] ?? (before && nearest(before, lastRow(before) + column));
    case "ArrowDown":
      return index < lastRow(items) ? nearest(items, index + columns) : after && nearest(after, column);
    case "Home":
      return boxes[0].items[0];
    case "End":
      return boxes.at(-1).items.at(-1);
    case "j":
      return after?.[0];
    case "k":
      return (index || !before ? items : before)[0];
  }
}

/** How far to scroll so that what is in sight from the height `y` stays put when `old` boxes become `fresh` ones. */
export function drift(old, fresh, y) {
  const first = old.findIndex((box) => box.bottom > y);
  if (y <= 0 || first < 0) return 0;
  const tops = new Map(fresh.map((box) => [box.group.key, box.top]));
  const survivor = old.slice(first).find((box) => tops.has(box.group.key));
  if (!survivor) return 0;
  return tops.get(survivor.group.key) - (survivor === old[first] ? survivor.top : y);
}
