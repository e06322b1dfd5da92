// What an update changed, in words and pictures.
import { mergeInto } from "../classes/actions.js";
import { storedImage, thumbnailOf } from "../core/api.js";
import { address, h } from "../core/dom.js";
import { model } from "../core/status.js";
import { classCount, count, duration, firstFew, number, percent, photoCount, quote, sentence } from "../core/words.js";
import { button, link, meter, picture } from "../ui/controls.js";
import { coverOf } from "../ui/picker.js";
import { notice } from "../ui/states.js";

const MOST_TAUGHT = 24;
const MOST_WARNINGS = 10;
const FEW_CHECKED = 30;

export function headline({ kind, result }) {
  if (!result) return "The model was updated";
  if (result.new_classes.length) return `Learned ${count(result.new_classes.length, "new class", "new classes")}`;
  if (kind === "relabel") return `Relabelled ${photoCount(result.relabelled)}`;
  return kind === "learn" ? `Learned from ${photoCount(result.images + result.held_back)}` : "Correction learned";
}

export function summary({ kind, result, seconds }) {
  if (!result) return "Its report was lost. The history has its figures.";
  const parts = [
    `It took ${duration(seconds)}. The model already answers with what it learned.`,
    kind !== "relabel" && result.relabelled && `${photoCount(result.relabelled)} changed class.`,
    result.skipped && `${photoCount(result.skipped)} could not be read.`,
  ];
  return parts.filter(Boolean).join(" ");
}

function trend({ before, after, low, high }) {
  if (low > 0) return `Better than before, when it was ${percent(before)}.`;
  if (high < 0) return `Worse than before, when it was ${percent(before)}.`;
  if (percent(before) === percent(after)) return "The same as before.";
  return `It was ${percent(before)} before${low == null ? "" : "; a change this small may be chance"}.`;
}

const score = (title, change, remark) =>
  h(
    "div.card.score",
    h("h3", title),
    h("p", h("strong", percent(change.after)), " right"),
    meter(change.after, change.high < 0 ? "warn" : ""),
    h("p", `${number(Math.round(change.after * change.images))} of ${photoCount(change.images)}. ${remark}`),
  );

function scores({ old, new: fresh, new_classes }) {
  if (!old && !fresh)
    return h("p.aside", "There were too few photos to set any aside for a test, so this update is unmeasured.");
  const few = [old, fresh].some((change) => change && change.images < FEW_CHECKED);
  return h(
    "section",
    h(
      "div.scores",
      fresh && score(new_classes.length === 1 ? "The new class" : "The new classes", fresh, ""),
      old && score("What it knew before", old, trend(old)),
    ),
    h("p.aside", `Tested on photos that it did not practise on.${few ? " With so few, the figures are rough." : ""}`),
  );
}

function alarmText({ kind, name, other, share, message }) {
  const part = share === 1 ? "All" : percent(share);
  if (kind === "duplicate")
    return `The new class ${quote(name)} looks like ${quote(other)}. If they are the same thing, merge them.`;
  if (kind === "mislabelled")
    return `${part} of the photos labelled ${quote(name)} look like ${quote(other)}. If the label is wrong, roll back and move them.`;
  return sentence(message).replace(`'${name}'`, () => quote(name));
}

function warnings({ alarms, regressions }, examples) {
  const pictureOf = (name) => (examples.get(name)?.length ? thumbnailOf(examples.get(name)[0]) : coverOf(name));
  const warning = ({ text, names, remedy }) =>
    notice({ icon: "alarm", tone: "warn" }, [
      h("p", text),
      h(
        "div.pair",
        names
          .filter((name) => name && pictureOf(name))
          .map((name) => h("a", { href: address("class", { name }) }, picture(pictureOf(name)), h("bdi", name))),
      ),
      h("div.row", remedy),
    ]);
  const merge = ({ name, other }) =>
    button({ text: "Merge them", icon: "merge", kind: "small", run: () => mergeInto(name, other) });
  const all = [
    ...alarms.map((alarm) => ({
      text: alarmText(alarm),
      names: [alarm.name, alarm.other],
      remedy: alarm.kind === "duplicate" && merge(alarm),
    })),
    ...regressions.map(({ name, before, after, mistaken_for }) => ({
      text: `${quote(name)} fell from ${percent(before)} to ${percent(after)} right, and is now mistaken for ${quote(mistaken_for)}.`,
      names: [name, mistaken_for],
    })),
  ];
  const rest = all.length - MOST_WARNINGS;
  return (
    all.length > 0 &&
    h("section.stack", all.slice(0, MOST_WARNINGS).map(warning), rest > 0 && h("p.aside", `And ${number(rest)} more.`))
  );
}

function doubts({ suspects }) {
  const body = [
    h("p", `${photoCount(suspects.length)} may have the wrong label.`),
    h(
      "div.strip",
      suspects
        .filter(({ id }) => id)
        .slice(0, 6)
        .map(({ id, label }) => picture(storedImage(id), label)),
    ),
  ];
  return (
    suspects.length > 0 &&
    notice({ icon: "search" }, body, link({ text: "Take a look", href: "#check", kind: "small" }))
  );
}

/** The classes in a job, new ones first, each with a few of its photos. */
export function taught(job, title) {
  const isNew = (name) => (job.result ? job.result.new_classes.includes(name) : !model.classes.has(name));
  const classes = Object.entries(job.examples).sort(([first], [second]) => isNew(second) - isNew(first));
  const card = ([name, ids]) =>
    h(
      "li",
      h(
        "div.trio",
        ids.slice(0, 3).map((id) => picture(thumbnailOf(id))),
      ),
      h("p", h("bdi", name), isNew(name) && h("span.tag", "New")),
    );
  const rest = classes.slice(MOST_TAUGHT).map(([name]) => name);
  return (
    classes.length > 0 &&
    h(
      "section",
      h("h2", title),
      h("ul.taught", classes.slice(0, MOST_TAUGHT).map(card)),
      rest.length > 0 && h("p.aside", `And ${classCount(rest.length)} more: ${firstFew(rest)}.`),
    )
  );
}

export const hasWarnings = ({ result }) =>
  Boolean(result) && (result.alarms.length > 0 || result.regressions.length > 0 || result.old?.high < 0);

export const report = (job) => [
  job.result && [warnings(job.result, new Map(Object.entries(job.examples))), scores(job.result), doubts(job.result)],
  taught(job, "What it learned from"),
  job.notes.length > 0 &&
    h(
      "details.notes",
      h("summary", "Technical notes"),
      h(
        "ul",
        job.notes.map((note) => h("li", note)),
      ),
    ),
];
