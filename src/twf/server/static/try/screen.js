// Try a photo, and correct the answer. The photo stays while the page is open, and is asked again of each new model.
import { send } from "../core/api.js";
import { fill, h, refill } from "../core/dom.js";
import { emit, follow } from "../core/events.js";
import { model, status } from "../core/status.js";
import { percent, quote, sentence } from "../core/words.js";
import { waitingNames } from "../inbox/actions.js";
import { IMAGE_TYPES } from "../inbox/upload.js";
import { begin, lesson } from "../learning/lesson.js";
import { jobProgress } from "../learning/progress.js";
import { hasWarnings } from "../learning/result.js";
import { button, chooseFiles, link } from "../ui/controls.js";
import { pickClass } from "../ui/picker.js";
import { busyState, compactHeading, noModelState, notice, state } from "../ui/states.js";
import { announce } from "../ui/toast.js";
import { figure, neighbours, verdict } from "./answer.js";

let trial = null; // {file, url, version, answer, error, fix}

function tryFile(file) {
  if (!file) return;
  if (trial) URL.revokeObjectURL(trial.url);
  trial = { file, url: URL.createObjectURL(file) };
  emit("trial");
}

export const tryDropped = (files) => tryFile(files[0]?.file);

/** What a read-only server can tell, in the shape of an explanation. */
async function predict(field) {
  const [answer] = await send("predict?top=3&unknown=true", field);
  return { ...answer, ...answer.top[0], unfamiliar: answer.label === null };
}

async function examine(asked) {
  const version = (asked.version = model.version);
  const field = ["file", asked.file];
  const request = status.health.read_only ? predict(field) : send("explain", field);
  const outcome = await request.then(
    (answer) => ({ answer, error: null }),
    (error) => ({ answer: null, error }),
  );
  if (asked.version !== version) return;
  Object.assign(asked, outcome, { answered: version });
  if (outcome.answer) announce(`${outcome.answer.label}, ${percent(outcome.answer.probability)}`);
  emit("trial");
}

async function correct(asked) {
  const { top, label: wrong, picture } = asked.answer;
  const label = await pickClass({
    title: "This is wrong. It is…",
    pictures: [picture],
    likely: top.map((each) => each.label),
    except: wrong,
    waiting: waitingNames(),
  });
  if (!label) return;
  await begin(send("fix", ["file", asked.file], ["label", label]));
  asked.fix = { id: lesson.job.id, label };
  emit("trial");
}

function correction(job, progress) {
  if (job?.state === "running")
    return h("div.card", h("p", `Learning that this is ${quote(trial.fix.label)}`), progress);
  const details = link({ text: "See what changed", href: "#learning", kind: "small" });
  const done = job?.state === "done" && job.version === model.version;
  return [
    job?.state === "failed" && notice({ icon: "alarm", tone: "bad" }, `The correction failed. ${sentence(job.error)}`),
    done &&
      (hasWarnings(job)
        ? notice({ icon: "alarm", tone: "warn" }, "Learned, with a warning.", details)
        : notice({ icon: "check", tone: "good" }, "Correction learned.", details)),
    h("div.row", button({ text: "This is wrong…", icon: "rename", run: () => correct(trial) })),
  ];
}

const chooseButton = (text, kind) =>
  button({ text, kind, icon: "photo", run: () => chooseFiles({ accept: IMAGE_TYPES }, ([file]) => tryFile(file)) });

function content(fixing) {
  const readOnly = status.health.read_only;
  if (!model.version) {
    const text = "Once the model has learned some classes, you can test it here.";
    return readOnly ? state({ icon: "try", title: "Nothing learned yet", text }) : noModelState("try", text);
  }
  if (!trial) {
    const text = readOnly
      ? "Or paste one. This server only gives answers: it keeps nothing and learns nothing."
      : "Or paste one. It is not kept, unless you correct the answer.";
    return h(
      "div.dropzone",
      state({ icon: "try", title: "Drop a photo here", text }, chooseButton("Choose a photo", "primary")),
    );
  }
  const { file, url, answer, error } = trial;
  if (error) {
    const retry = !error.problems.length && button({ text: "Try again", run: () => tryFile(file) });
    return state({ icon: "alarm", tone: "bad", title: "No answer for this file", text: error.message }, retry);
  }
  const side = answer ? [verdict(answer), !readOnly && fixing, neighbours(answer.neighbours)] : busyState("Looking…");
  return h("div.trial", figure(answer?.picture ?? url, file.name, answer?.heatmap), h("div.sections", side));
}

export function showTry(root, signal) {
  const [top, body, fixing] = [h("div"), h("div"), h("div.stack")];
  const [progress, updateProgress] = jobProgress();
  fill(root, top, body);
  follow(
    "trial model lesson",
    () => {
      if (trial && model.version && trial.version !== model.version) examine(trial);
      const job = trial?.fix && trial.fix.id === lesson.job?.id ? lesson.job : null;
      if (job) updateProgress(job);
      refill(top, Boolean(trial), () =>
        compactHeading("Try a photo", "See what the model makes of it.", trial && chooseButton("Try another")),
      );
      refill(fixing, [job?.id, job?.state, model.version], () => correction(job, progress));
      refill(body, [Boolean(model.version), trial?.url, trial?.answered], () => content(fixing));
    },
    signal,
  );
}
