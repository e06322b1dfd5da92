// Learning: its progress, and then the choice to keep it or roll it back.
import { fill, h, refill } from "../core/dom.js";
import { follow } from "../core/events.js";
import { model } from "../core/status.js";
import { photoCount, sentence } from "../core/words.js";
import { photosAt } from "../inbox/store.js";
import { button, link } from "../ui/controls.js";
import { heading, notice, state } from "../ui/states.js";
import { toast } from "../ui/toast.js";
import { canRollBack, cancelLesson, learnButton, lesson, markSeen, rollBack } from "./lesson.js";
import { jobProgress } from "./progress.js";
import { hasWarnings, headline, report, summary, taught } from "./result.js";

const toInbox = (kind) => link({ text: "Go to the inbox", href: "#inbox", kind });

function idle(job, ready) {
  const controls = ready ? [learnButton(ready), toInbox()] : toInbox("primary");
  const untouched = "Your photos keep their labels.";
  const waiting = ready
    ? `${photoCount(ready)} in the inbox can be learned now.`
    : "Confirm or name some photos in the inbox, and twf adds them to what it knows.";
  const words = {
    failed: () => ({
      icon: "alarm",
      tone: "bad",
      title: "Learning failed",
      text: `${sentence(job.error)} ${untouched}`,
    }),
    cancelled: () => ({
      icon: "learning",
      title: "Learning was cancelled",
      text: `The model is as it was. ${untouched}`,
    }),
  }[job?.state]?.() ?? {
    icon: "learning",
    title: ready ? "Ready when you are" : "Nothing to learn yet",
    text: waiting,
  };
  return [heading("Learning"), state(words, controls)];
}

const running = (job, progress) => [
  heading(
    "Learning…",
    "You can leave this page. The model goes on answering as before until this is done.",
    button({ text: "Cancel", run: cancelLesson }),
  ),
  h("div.card", progress),
  taught(job, "What it is learning from"),
];

function keep() {
  markSeen();
  toast("Kept. You can still roll it back from the history.");
  location.hash = lesson.job.kind === "relabel" ? "#classes" : "#inbox";
}

function finished(job) {
  const worrying = hasWarnings(job);
  const choice = canRollBack(job.version)
    ? [
        button({ text: "Roll back", icon: "undo", run: () => rollBack("this update") }),
        button({ text: "Keep it", icon: "check", kind: worrying ? "" : "primary", run: keep }),
      ]
    : link({ text: "Try a photo", icon: "try", href: "#try", kind: "primary" });
  const clean = job.result?.old && !worrying;
  return [
    heading(headline(job), summary(job), choice),
    clean && notice({ icon: "check", tone: "good" }, "No sign that this update did any harm."),
    report(job),
  ];
}

export function showLearning(root, signal) {
  const page = h("div.narrow.sections");
  const [progress, updateProgress] = jobProgress();
  fill(root, page);
  follow(
    "lesson inbox",
    () => {
      const { job } = lesson;
      const ready = photosAt("ready").length;
      if (job?.state === "failed" && lesson.unseen) return markSeen();
      if (job?.state === "running") {
        updateProgress(job);
        refill(page, job.id, () => running(job, progress));
      } else if (job?.state === "done" && job.version === model.version)
        refill(page, [job.id, job.version], () => finished(job));
      else refill(page, [job?.id, job?.state, ready], () => idle(job, ready));
    },
    signal,
  );
}
