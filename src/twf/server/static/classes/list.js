// All the classes, a screenful at a time.
import { get, storedImage } from "../core/api.js";
import { address, fill, h } from "../core/dom.js";
import { follow } from "../core/events.js";
import { model } from "../core/status.js";
import { classCount, number, photoCount, quote, searchable } from "../core/words.js";
import { button, link, picture, searchField } from "../ui/controls.js";
import { icon } from "../ui/icons.js";
import { heading, noModelState, notice, state } from "../ui/states.js";
import { findingsOf, summaryOf } from "./check.js";

const PAGE = 60;

const card = ({ name, stored, cover }) =>
  h(
    "li",
    h(
      "a",
      { href: address("class", { name }), title: name },
      cover ? picture(storedImage(cover)) : h("span.picture", icon("photo")),
      h("bdi", name),
      h("span", stored ? photoCount(stored) : "No stored photos"),
    ),
  );

async function drawAudit(place) {
  const { version } = model;
  fill(place, h("div.notice", h("span.spinner"), h("div", "Checking the stored photos for wrong labels…")));
  const result = await get("audit").then(auditNotice, (error) =>
    notice({}, `The stored photos could not be checked. ${error.message}`),
  );
  if (version === model.version) fill(place, result);
}

function auditNotice(audit) {
  const summary = summaryOf(findingsOf(audit));
  if (!summary) return notice({ icon: "check", tone: "good" }, "No stored photo looks wrongly labelled.");
  return notice(
    { icon: "search", tone: "warn" },
    summary,
    link({ text: "Take a look", href: "#check", kind: "small" }),
  );
}

export function showClasses(root, signal) {
  const [audit, list] = [h("div.audit", { role: "status" }), h("div")];
  const search = searchField("Find a class", (text) => drawList((query = text), PAGE));
  let query = "";

  function drawList(query, most) {
    const matches = [...model.classes.values()].filter(({ name }) => searchable(name).includes(searchable(query)));
    const cards = h("ul.cards", matches.slice(0, most).map(card));
    const showMore = () => {
      drawList(query, most + PAGE);
      list.querySelectorAll("a")[most].focus({ preventScroll: true });
    };
    const more =
      matches.length > most &&
      h("div.row.centred", button({ text: `Show more (${number(matches.length - most)} left)`, run: showMore }));
    fill(
      list,
      matches.length
        ? [cards, more]
        : state({ icon: "search", title: "No match", text: `No class is called ${quote(query)}.` }),
    );
  }

  follow(
    "model",
    () => {
      if (!model.version)
        return fill(
          root,
          heading("Classes"),
          noModelState(
            "classes",
            "A class is one kind of thing that the model can name. Yours will be here once it has learned them.",
          ),
        );
      const { stored_images, held_back_images } = model.info;
      const stored = stored_images + held_back_images;
      const memory = stored ? `, and keeps ${photoCount(stored)} so as not to forget them` : "";
      drawList(query, Math.max(PAGE, list.querySelectorAll("li").length));
      fill(
        root,
        heading("Classes", `The model knows ${classCount(model.classes.size)}${memory}.`, search),
        stored > 0 && audit,
        list,
      );
      if (stored) drawAudit(audit);
    },
    signal,
  );
}
