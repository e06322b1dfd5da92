// The audit's findings: stored photos that may be wrong, and classes that look like one.
import { address, fill, h } from "../core/dom.js";
import { follow } from "../core/events.js";
import { model } from "../core/status.js";
import { count, photoCount, quote } from "../core/words.js";
import { Grid } from "../grid/grid.js";
import { lesson } from "../learning/lesson.js";
import { button, picture } from "../ui/controls.js";
import { coverOf } from "../ui/picker.js";
import { backLink, heading, loader, notice, state } from "../ui/states.js";
import { describeStored, mergeInto, relabel, storedActions } from "./actions.js";

const MOST_TWINS = 10;

/** The latest update's suspects count too: it judged them before the network had learned their labels. */
export function findingsOf({ suspects, strays, twins }) {
  const recent = (lesson.job?.version === model.version && lesson.job?.result?.suspects) || [];
  const byId = Map.groupBy(
    [...suspects, ...recent, ...strays].filter((image) => image.id),
    (image) => image.id,
  );
  const images = [...byId.values()].map(([image]) => ({ ...image, finding: true }));
  const groups = [...Map.groupBy(images, ({ label, suggestion }) => JSON.stringify([label, suggestion]))].map(
    ([key, items]) => {
      const { label, suggestion } = items[0];
      const title = suggestion ? `Is this ${quote(suggestion)}?` : "Does this belong?";
      return { key, items, title, note: `Stored as ${quote(label)}` };
    },
  );
  return { groups, twins, photos: images.length };
}

export const summaryOf = ({ photos, twins }) =>
  [
    photos && `${photoCount(photos)} may have the wrong label.`,
    twins.length && `${count(twins.length, "pair")} of classes ${twins.length === 1 ? "looks" : "look"} alike.`,
  ]
    .filter(Boolean)
    .join(" ");

export const describe = (image) =>
  describeStored(
    image,
    `Stored as ${quote(image.label)}, but ${image.suggestion ? `looks like ${quote(image.suggestion)}` : "unlike any class"}`,
  );

export function actionsFor(images) {
  const suggested = images.every((image) => image.suggestion);
  const accept = {
    key: "c",
    text: "Relabel",
    groupText: "Yes, relabel",
    icon: "check",
    main: true,
    run: () => relabel(images, (image) => image.suggestion),
  };
  return [...(suggested ? [accept] : []), ...storedActions(images, !suggested)];
}

const twinNotice = ({ first, second }) =>
  notice(
    { icon: "merge" },
    [
      h("p", `${quote(first)} and ${quote(second)} are hard to tell apart. If they are the same thing, merge them.`),
      h(
        "div.pair",
        [first, second].map((name) =>
          h("a", { href: address("class", { name }) }, coverOf(name) && picture(coverOf(name)), h("bdi", name)),
        ),
      ),
    ],
    button({
      text: "Merge",
      kind: "small",
      label: `Merge ${second} into ${first}`,
      run: () => mergeInto(second, first),
    }),
  );

export function showCheck(root, signal) {
  const grid = new Grid({ describe, actionsFor, signal });
  const notes = h("div.stack.findings");
  const load = loader(
    notes,
    "audit",
    "Checking the stored photos…",
    (audit) => {
      const { groups, twins } = findingsOf(audit);
      const clean = state({
        icon: "check",
        title: "Nothing looks wrong",
        text: `twf checked ${photoCount(audit.images)}.`,
      });
      fill(notes, groups.length || twins.length ? twins.slice(0, MOST_TWINS).map(twinNotice) : clean);
      grid.show(groups);
    },
    signal,
  );
  const top = heading("Worth a second look", "These are only suspicions. If a photo is right as it is, leave it.");
  fill(root, backLink("Classes", "#classes"), top, notes, grid.element, grid.bar);
  follow("model", load, signal);
}
