// What was done to the model, how well it did, and the way back.
import { fill, h, refill } from "../core/dom.js";
import { follow } from "../core/events.js";
import { model } from "../core/status.js";
import { count, firstFew, moment, percent, photoCount, quote } from "../core/words.js";
import { deletePhotos, inbox } from "../inbox/store.js";
import { canRollBack, rollBack } from "../learning/lesson.js";
import { button, picture } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { icon } from "../ui/icons.js";
import { coverOf } from "../ui/picker.js";
import { heading, loader, noModelState } from "../ui/states.js";
import { accuracyChart } from "./chart.js";
import { endpointCard, exportCard } from "./export.js";

const PAGE = 30;
const ICONS = { learn: "learning", rename: "rename", merge: "merge", forget: "trash" };

/** Over the old classes and the new ones together. */
function accuracyOf({ old, new: fresh }) {
  const parts = [old, fresh].filter(Boolean);
  const images = parts.reduce((sum, part) => sum + part.images, 0);
  return images > 0 && { images, share: parts.reduce((sum, part) => sum + part.after * part.images, 0) / images };
}

function titleOf({ action, classes, images, update }) {
  const name = classes.length ? quote(classes[0]) : "a class that was removed since";
  if (action === "learn")
    return `Update ${update}: learned ${classes.length ? count(classes.length, "new class", "new classes") : `from ${photoCount(images)}`}`;
  if (action === "rename") return `Renamed a class, now ${name}`;
  if (action === "merge") return `Merged a class into ${name}`;
  if (action === "forget") return "Removed photos or classes";
  return action === "rebuild" ? "Rebuilt the model" : action;
}

function entry(event, latest) {
  const { action, classes, time, accuracy } = event;
  const covers = action === "learn" ? classes.map(coverOf).filter(Boolean).slice(0, 6) : [];
  return h(
    "li",
    h("span.emblem", icon(ICONS[action] ?? "history")),
    h(
      "div",
      h("h3", titleOf(event)),
      h(
        "p",
        h("time", { datetime: time }, moment(time)),
        accuracy && ` · ${percent(accuracy.share)} right on ${count(accuracy.images, "test photo")}`,
      ),
      action === "learn" && classes.length > 0 && h("p", firstFew(classes)),
      h(
        "div.strip",
        covers.map((src) => picture(src)),
      ),
    ),
    latest &&
      canRollBack(model.version) &&
      button({
        text: "Roll back",
        icon: "undo",
        kind: "small",
        run: () => rollBack(action === "learn" ? `update ${event.update}` : `this ${action}`),
      }),
  );
}

function timeline(events) {
  const place = h("section");
  const latest = events.findLast((event) => event.action !== "forget"); // what is forgotten stays so
  (function draw(most) {
    const more = events.length > most && h("div.row", button({ text: "Show earlier", run: () => draw(most + PAGE) }));
    fill(
      place,
      h(
        "ol.timeline",
        events
          .toReversed()
          .slice(0, most)
          .map((event) => entry(event, event === latest)),
      ),
      more,
    );
  })(PAGE);
  return place;
}

function copiesCard(signal) {
  const place = h("section.card");
  async function deleteCopies() {
    const text =
      "A rollback will then no longer return these photos to the inbox. The model and your own files stay as they are.";
    if (await ask({ title: "Delete the copies for good?", text, yes: "Delete", danger: true }))
      await deletePhotos("learned");
  }
  follow(
    "inbox",
    () => {
      place.hidden = !inbox.learned;
      refill(place, inbox.learned, () => [
        h("h2", "Copies of learned photos"),
        h(
          "p",
          `The inbox keeps ${photoCount(inbox.learned)} that you added, for as long as a rollback could return them.`,
        ),
        h("div.row", button({ text: "Delete copies", icon: "trash", run: deleteCopies })),
      ]);
    },
    signal,
  );
  return place;
}

export function showHistory(root, signal) {
  const [story, side, plot] = [h("div.sections"), h("div.sections"), h("div")];
  let points = [];
  const drawChart = () => points.length > 0 && plot.isConnected && fill(plot, accuracyChart(points, plot.clientWidth));

  const load = loader(
    story,
    "history",
    "Reading the history…",
    (history) => {
      let updates = 0;
      const events = history.map((event) => ({
        ...event,
        update: event.action === "learn" ? ++updates : updates,
        accuracy: accuracyOf(event),
      }));
      points = events.filter((event) => event.accuracy).map(({ update, accuracy }) => ({ update, ...accuracy }));
      const chart = h(
        "section.card",
        h("h2", "How often it is right"),
        h("p", "After each update, on photos that it did not practise on."),
        plot,
      );
      fill(story, points.length > 0 && chart, timeline(events));
      drawChart();
    },
    signal,
  );

  addEventListener("resize", drawChart, { signal });
  follow(
    "model",
    () => {
      if (!model.version)
        return fill(
          root,
          heading("History"),
          noModelState("history", "Each update will be listed here, with how well the model did and a way back."),
        );
      if (!story.isConnected) {
        fill(side, exportCard(signal), endpointCard(), copiesCard(signal));
        fill(root, heading("History", "Every change to the model, newest first."), h("div.history", story, side));
      }
      load();
    },
    signal,
  );
}
