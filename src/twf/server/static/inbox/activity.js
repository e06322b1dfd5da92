// Shows what is under way in the inbox, and what went wrong there.
import { h, refill } from "../core/dom.js";
import { emit, follow } from "../core/events.js";
import { status } from "../core/status.js";
import { count, number, sentence } from "../core/words.js";
import { button, setProgress } from "../ui/controls.js";
import { notice } from "../ui/states.js";
import { upload } from "./upload.js";

const MOST_LISTED = 50;

function rejections() {
  const { rejected } = upload;
  const lines = rejected.slice(0, MOST_LISTED).map(({ name, reason }) => h("li", h("bdi", name), `: ${reason}`));
  const dismiss = () => {
    upload.rejected = [];
    emit("upload");
  };
  return notice(
    { icon: "alarm", tone: "warn" },
    h(
      "details",
      { open: rejected.length <= 3 },
      h("summary", `${count(rejected.length, "file")} could not be added`),
      h("ul", lines, rejected.length > MOST_LISTED && h("li", `and ${number(rejected.length - MOST_LISTED)} more`)),
    ),
    button({ text: "Dismiss", icon: "close", kind: "quiet small square", run: dismiss }),
  );
}

export function activity(signal) {
  const [words, bar, problems] = [
    h("span"),
    h("progress", { "aria-label": "Progress" }),
    h("div.stack", { role: "status" }),
  ];
  const stop = button({ text: "Stop", kind: "quiet small", run: () => (upload.waiting = []) });
  const progress = h("div.activity", words, bar, stop);

  follow(
    "status upload",
    () => {
      const { photos, sorted, problem } = status.health.inbox;
      const [verb, done, total] = upload.total ? ["Adding", upload.done, upload.total] : ["Sorting", sorted, photos];
      progress.hidden = !upload.total && (sorted >= photos || Boolean(problem));
      stop.hidden = !upload.total;
      words.textContent = `${verb} photos: ${number(done)} of ${number(total)}`;
      setProgress(bar, done, done && total);
      refill(problems, [problem, upload.rejected.length], () => [
        problem && notice({ icon: "alarm", tone: "bad" }, sentence(problem)),
        upload.rejected.length > 0 && rejections(),
      ]);
    },
    signal,
  );
  return [progress, problems];
}
