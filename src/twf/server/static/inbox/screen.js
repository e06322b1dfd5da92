// The inbox: photos to review, ready to learn, and discarded.
import { address, fill, h, refill } from "../core/dom.js";
import { follow } from "../core/events.js";
import { model } from "../core/status.js";
import { number, photoCount, quote, searchable } from "../core/words.js";
import { Grid } from "../grid/grid.js";
import { learnButton } from "../learning/lesson.js";
import { button, link, searchField } from "../ui/controls.js";
import { busyState, compactHeading, errorState, state } from "../ui/states.js";
import { actionsFor, deleteDiscarded, undo } from "./actions.js";
import { activity } from "./activity.js";
import { describe, groupsAt } from "./groups.js";
import { inbox, photosAt, refreshInbox } from "./store.js";
import { chooseFolder, choosePhotos } from "./upload.js";

const SEARCH_FROM = 16; // groups
const STAGES = {
  review: ["To review", "Confirm what twf got right, move what it didn’t, and name what is new."],
  ready: ["Ready", "These photos have a label, and wait to be learned."],
  discarded: ["Discarded", "These photos will not be learned."],
};

const addButtons = (kind) => [
  button({ text: "Add photos", icon: "plus", kind, run: choosePhotos }),
  button({ text: "Add a folder", icon: "folder", run: chooseFolder }),
];

function welcome() {
  const words = model.version
    ? {
        title: "The inbox is empty",
        text: "Drop new photos here. twf sorts them into the classes it knows, and groups whatever is new.",
      }
    : {
        title: "Teach it with your photos",
        text: "Drop in photos of two or more kinds of thing, about ten of each. Give each kind a name, and twf learns to tell them apart.",
      };
  return h(
    "div.dropzone",
    state({ icon: "photo", ...words }, addButtons("primary")),
    h("p.aside", "A folder with a subfolder for each class arrives labelled."),
  );
}

function emptyState(stage, query, sizes) {
  if (!inbox.loaded) return inbox.error ? errorState(inbox.error, refreshInbox) : busyState("Opening the inbox…");
  if (!inbox.photos.length) return welcome();
  if (sizes[stage])
    return state({ icon: "search", title: "No match", text: `No group here is called ${quote(query)}.` });
  if (stage === "discarded")
    return state({
      icon: "trash",
      title: "Nothing discarded",
      text: "Photos that you discard wait here, in case you change your mind.",
    });
  if (stage === "ready")
    return state(
      { icon: "name", title: "Nothing is ready yet", text: "Photos come here once you confirm or name them." },
      link({ text: "Review photos", href: "#inbox" }),
    );
  if (!sizes.ready) return welcome();
  const text = `${photoCount(sizes.ready)} ${sizes.ready === 1 ? "is" : "are"} ready to be learned.`;
  return state(
    { icon: "check", title: "All reviewed", text },
    link({ text: "Look them over", href: address("inbox", { show: "ready" }) }),
  );
}

export function showInbox(root, signal, parameters) {
  const stage = Object.keys(STAGES).find((each) => each === parameters.get("show")) ?? "review";
  const grid = new Grid({ describe, actionsFor, undo, signal, fold: stage !== "discarded" });
  const [tabs, controls, empty] = [h("nav.segments", { "aria-label": "Inbox" }), h("div.row"), h("div")];
  const search = searchField("Find a class", (text) => ((query = text), draw()));
  const toolbar = h("div.toolbar", tabs, search, controls);
  const top = compactHeading("Inbox", STAGES[stage][1], addButtons());
  let query = "";

  const tab = ([each, size]) =>
    h(
      "a",
      { href: address("inbox", each !== "review" && { show: each }), "aria-current": each === stage && "page" },
      STAGES[each][0],
      h("span", number(size)),
    );

  function draw() {
    const sizes = Object.fromEntries(Object.keys(STAGES).map((each) => [each, photosAt(each).length]));
    const [all, wanted] = [groupsAt(stage), searchable(query)];
    const groups = wanted ? all.filter((group) => searchable(group.title).includes(wanted)) : all;
    top.classList.toggle("bare", !inbox.photos.length);
    toolbar.hidden = !inbox.photos.length;
    search.hidden = !query && all.length < SEARCH_FROM;
    refill(tabs, sizes, () => Object.entries(sizes).map(tab));
    refill(controls, [sizes, inbox.undo > 0], () => [
      button({ text: "Undo", icon: "undo", kind: "quiet", hint: "Undo (U)", off: !inbox.undo, run: undo }),
      stage === "discarded"
        ? button({ text: "Delete for good", icon: "trash", off: !sizes.discarded, run: deleteDiscarded })
        : learnButton(sizes.ready),
    ]);
    refill(
      empty,
      groups.length > 0 || [sizes, query, inbox.loaded, inbox.error?.message, model.version],
      () => !groups.length && emptyState(stage, query, sizes),
    );
    grid.show(groups);
  }

  fill(root, top, toolbar, activity(signal), empty, grid.element, grid.bar);
  follow("inbox model", draw, signal);
}
