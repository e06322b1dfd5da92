// What the server is doing, by polling, and the model that it serves. Emits "model" and "status".
import { get, pause } from "./api.js";
import { emit } from "./events.js";
import { byName } from "./words.js";

const PATIENCE = 15000;

export const status = { health: null, offline: false, locked: false };
export const model = { version: undefined, info: null, classes: new Map() };
let latest = Promise.resolve();

async function readModel({ version, read_only }, signal) {
  const [info, classes] = await Promise.all([
    version && get("info", signal),
    version && !read_only ? get("classes", signal) : [],
  ]);
  classes.sort((first, second) => byName(first.name, second.name));
  return { version, info, classes: new Map(classes.map((each) => [each.name, each])) };
}

async function ask() {
  let changed = null;
  try {
    const signal = AbortSignal.timeout(PATIENCE);
    const health = await get("health", signal);
    if (health.version !== model.version) changed = await readModel(health, signal);
    if (status.offline) reloadBrokenImages();
    Object.assign(status, { health, offline: false, locked: false });
  } catch (error) {
    Object.assign(status, { offline: error.status !== 401, locked: error.status === 401 });
  }
  Object.assign(model, changed);
  if (changed) emit("model");
  emit("status");
}

function reloadBrokenImages() {
  for (const image of document.images) if (image.complete && !image.naturalWidth) image.src = image.getAttribute("src");
}

/** One question at a time, so that an old answer never follows a newer one. */
export const refreshStatus = () => (latest = latest.then(ask));

export const jobIsRunning = () => status.health?.job?.state === "running";

export async function watchStatus() {
  for (;;) {
    if (!status.locked && !(document.hidden && status.health)) await refreshStatus();
    await pause(jobIsRunning() ? 500 : 1000);
  }
}
