// Starts the page, and shows the screen that the address names.
import { showCheck } from "./classes/check.js";
import { showClass } from "./classes/class.js";
import { showClasses } from "./classes/list.js";
import { fill } from "./core/dom.js";
import { on } from "./core/events.js";
import { status, watchStatus } from "./core/status.js";
import { showHistory } from "./history/screen.js";
import { showInbox } from "./inbox/screen.js";
import { uploadDropped } from "./inbox/upload.js";
import { showLearning } from "./learning/screen.js";
import { showTry, tryDropped } from "./try/screen.js";
import { acceptDrops } from "./ui/drop.js";
import { drawFrame, markTab } from "./ui/frame.js";
import { busyState, state } from "./ui/states.js";
import { showTokenForm, useTokenInAddress } from "./ui/token.js";

const SCREENS = new Map([
  ["inbox", { show: showInbox, tab: "inbox" }],
  ["learning", { show: showLearning, tab: "learning" }],
  ["classes", { show: showClasses, tab: "classes" }],
  ["class", { show: showClass, tab: "classes" }],
  ["check", { show: showCheck, tab: "classes" }],
  ["try", { show: showTry, tab: "try" }],
  ["history", { show: showHistory, tab: "history" }],
]);
const main = document.getElementById("screen");
let shown = { address: null, leave: new AbortController() };

const showOffline = (root) =>
  fill(
    root,
    state({
      icon: "offline",
      title: "Can’t reach twf",
      text: "Check that it is still running. This page keeps trying.",
    }),
  );

function chooseScreen() {
  if (status.locked) return { address: "token", show: showTokenForm };
  if (!status.health) return { address: "offline", show: showOffline };
  if (status.health.read_only) return { address: "read-only", ...SCREENS.get("try") };
  const [, name, query] = location.hash.match(/^#?([^?]*)\??(.*)$/);
  return {
    address: `#${name}?${query}`,
    query: new URLSearchParams(query),
    ...(SCREENS.get(name) ?? SCREENS.get("inbox")),
  };
}

function route() {
  const { address, query, show, tab } = chooseScreen();
  if (address === shown.address) return;
  const first = shown.address === null;
  shown.leave.abort();
  shown = { address, tab, leave: new AbortController() };
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  main.replaceChildren();
  scrollTo(0, 0);
  if (!first) main.focus({ preventScroll: true });
  markTab(tab);
  show(main, shown.leave.signal, query);
}

fill(main, busyState("Opening…"));
on("status", drawFrame);
on("status", route);
addEventListener("hashchange", () => useTokenInAddress().then(route));
acceptDrops(() => {
  if (shown.tab === "try") return { text: "Drop a photo to try it", take: tryDropped };
  return shown.tab && { text: "Drop photos or folders to add them to the inbox", take: uploadDropped };
});
await useTokenInAddress();
watchStatus();
