// What surrounds every screen: the model's name, the tabs, and word of trouble.
import { h, refill } from "../core/dom.js";
import { on } from "../core/events.js";
import { onKeys } from "../core/keys.js";
import { model, status } from "../core/status.js";
import { classCount, number, sentence } from "../core/words.js";
import { inbox, stageOf } from "../inbox/store.js";
import { lesson } from "../learning/lesson.js";
import { button } from "./controls.js";
import { icon } from "./icons.js";
import { showShortcuts } from "./shortcuts.js";
import { notice } from "./states.js";

const TITLES = { inbox: "Inbox", learning: "Learning", classes: "Classes", try: "Try", history: "History" };
const [name, facts, nav, help, banners] = ["model-name", "model-facts", "screens", "help", "banners"].map((id) =>
  document.getElementById(id),
);
const badges = { inbox: h("span.badge"), learning: h("span") };
const tabs = new Map(
  Object.entries(TITLES).map(([tab, title]) => [
    tab,
    h("a", { href: `#${tab}` }, icon(tab), h("span", title), badges[tab]),
  ]),
);

export function markTab(current) {
  for (const [tab, link] of tabs) link.ariaCurrent = tab === current ? "page" : null;
  document.title = current ? `${TITLES[current]} · ${status.health.name}` : "twf";
}

export function drawFrame() {
  const { health, offline, locked } = status;
  const open = health && !locked;
  const summary = open
    ? [model.info ? classCount(model.info.classes.length) : "New model", health.read_only && "read-only"]
    : [];
  nav.hidden = help.hidden = !open || health.read_only;
  refill(name, health?.name ?? "", () => health?.name ?? "twf");
  refill(facts, summary, () => summary.filter(Boolean).join(" · "));
  refill(banners, [open && offline, open && health.problem], () => [
    open &&
      offline &&
      notice({ icon: "offline", tone: "warn" }, "Can’t reach twf, so nothing can be changed for now. Trying again…"),
    open && health.problem && notice({ icon: "alarm", tone: "bad" }, sentence(health.problem)),
  ]);
}

on("inbox", () => {
  const waiting = inbox.photos.filter((photo) => stageOf(photo) === "review").length;
  refill(badges.inbox, waiting, () => waiting > 0 && number(waiting));
});
on("lesson", () => {
  const running = lesson.job?.state === "running";
  refill(badges.learning, [running, lesson.unseen], () =>
    running
      ? h("span.spinner", { role: "img", "aria-label": "running" })
      : lesson.unseen && h("span.dot", { role: "img", "aria-label": "finished" }),
  );
});

nav.hidden = help.hidden = true;
nav.append(...tabs.values());
help.append(
  button({ text: "Keyboard shortcuts", icon: "keyboard", kind: "quiet square", run: () => void showShortcuts() }),
);
onKeys(document, (key) => {
  const tab = /^\d$/.test(key) && [...tabs.values()][key - 1];
  return !nav.hidden && (key === "?" ? showShortcuts : tab && (() => tab.click()));
});
