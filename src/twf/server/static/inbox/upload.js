// Sends files to the inbox in batches, labelled by the folders they came in. Emits "upload".
import { send } from "../core/api.js";
import { address } from "../core/dom.js";
import { emit } from "../core/events.js";
import { refreshStatus, status } from "../core/status.js";
import { count, megabytes, number, photoCount, quote } from "../core/words.js";
import { chooseFiles } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { withPath } from "../ui/drop.js";
import { toast } from "../ui/toast.js";

const BATCH = { files: 16, bytes: 16 * 2 ** 20 };
const FORM_BYTES = 4096; // what a request carries besides a file
const IMAGE_NAME = /\.(jpe?g|jfif|png|webp|avif|gif|bmp|tiff?|hei[cf]|hif|p[bgpn]m|jp2|mpo)$/i;
const HIDDEN_PATH = /\/(\.|__MACOSX\/)/;

export const IMAGE_TYPES = "image/*,.heic,.heif";
export const upload = { waiting: [], done: 0, total: 0, rejected: [] };

const folderOf = ({ path }) => path.split("/").at(-2) ?? "";

/** A photo's label is the folder it lies in, unless that is the one folder which holds everything. */
async function labelled(files) {
  const roots = new Set(files.map(({ path }) => path.split("/")[0]));
  const depth = ({ path }) => path.split("/").length - 1;
  let least = roots.size === 1 ? 2 : 1;
  if (least === 2 && files.every((each) => depth(each) === 1)) {
    const name = quote(folderOf(files[0]));
    const yes = await ask({
      title: `Label ${photoCount(files.length)} as ${name}?`,
      text: "That is the folder’s name. If it holds different things, twf can sort them for you to review.",
      yes: "Yes, label them",
      no: "No, sort them",
    });
    if (yes === undefined) return [];
    if (yes) least = 1;
  }
  return files.map((each) => ({ ...each, label: depth(each) >= least ? folderOf(each) : "" }));
}

function nextBatch() {
  let bytes = 0;
  const size = upload.waiting.findIndex(
    ({ file }, index) => index === BATCH.files || ((bytes += file.size) > BATCH.bytes && index > 0),
  );
  return upload.waiting.splice(0, size < 0 ? Infinity : size);
}

async function sendWaiting() {
  let [added, duplicates] = [0, 0];
  for (let batch; (batch = nextBatch()).length;) {
    try {
      const answer = await send(
        "inbox",
        ...batch.flatMap(({ file, path, label }) => [
          ["file", file, path],
          ["label", label],
        ]),
      );
      added += answer.added.length;
      duplicates += answer.duplicates;
      upload.rejected.push(...answer.rejected);
    } catch (error) {
      // Bad files spoil only their batch. Anything else would refuse the rest too.
      const lost = error.status === 422 ? batch : batch.concat(upload.waiting.splice(0));
      upload.rejected = upload.rejected.concat(
        error.problems.length ? error.problems : lost.map(({ path }) => ({ name: path, reason: error.message })),
      );
    }
    upload.done += batch.length;
    emit("upload");
  }
  Object.assign(upload, { done: 0, total: 0 });
  emit("upload");
  const again = duplicates ? `${number(duplicates)} ${duplicates === 1 ? "was" : "were"} in the inbox already` : "";
  if (added || duplicates) toast([added && `Added ${photoCount(added)}`, again].filter(Boolean).join("; "));
  await refreshStatus();
}

export async function uploadDropped(dropped) {
  // A file given by itself is always sent, so that the server can say what is wrong with it.
  const photos = dropped.filter(
    ({ file, path }) =>
      !path.includes("/") || (!HIDDEN_PATH.test(path) && (IMAGE_NAME.test(path) || file.type.startsWith("image/"))),
  );
  const { bytes, inbox } = status.health.limits;
  if (!photos.length) return toast(`Found no photo among ${count(dropped.length, "file")}.`, { error: true });
  if (photos.length > inbox)
    return toast(`That is ${photoCount(photos.length)}, and the inbox holds ${number(inbox)}.`, { error: true });

  const files = await labelled(photos);
  if (!files.length) return;
  const idle = !upload.total;
  if (idle) upload.rejected = [];
  const { fit = [], large = [] } = Object.groupBy(files, ({ file }) =>
    file.size + FORM_BYTES > bytes ? "large" : "fit",
  );
  upload.rejected.push(...large.map(({ path }) => ({ name: path, reason: `larger than ${megabytes(bytes)}` })));
  upload.waiting = upload.waiting.concat(fit);
  upload.total += fit.length;
  location.hash = files.every((each) => each.label) ? address("inbox", { show: "ready" }) : address("inbox");
  emit("upload");
  if (idle) sendWaiting();
}

const uploadChosen = (files) => uploadDropped(files.map(withPath));

export const choosePhotos = () => chooseFiles({ multiple: true, accept: IMAGE_TYPES }, uploadChosen);
export const chooseFolder = () => chooseFiles({ webkitdirectory: true }, uploadChosen);

addEventListener("beforeunload", (event) => upload.total && event.preventDefault());
