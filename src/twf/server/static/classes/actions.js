// Changes to classes and their stored photos. What cannot be undone asks first.
import { post, storedImage } from "../core/api.js";
import { address } from "../core/dom.js";
import { model, refreshStatus } from "../core/status.js";
import { photoCount, quote } from "../core/words.js";
import { begin } from "../learning/lesson.js";
import { ask, askName } from "../ui/dialog.js";
import { pickClass } from "../ui/picker.js";
import { toast } from "../ui/toast.js";

const FOR_GOOD = "This can’t be undone, not even by a rollback.";

export const describeStored = ({ id, source, path }, detail, flag) => ({
  src: storedImage(id),
  large: storedImage(id),
  name: source || path || "Stored photo",
  detail,
  flag,
});

/** `labelOf(image)` gives each image its new class. */
export async function relabel(images, labelOf) {
  await begin(
    post("images/relabel", { labels: Object.fromEntries(images.map((image) => [image.id, labelOf(image)])) }),
  );
  location.hash = "#learning";
}

async function move(images) {
  const label = await pickClass({
    title: `Move ${photoCount(images.length)} to…`,
    pictures: images.slice(0, 6).map((image) => storedImage(image.id)),
    likely: images.map((image) => image.suggestion),
  });
  const moving = label ? images.filter((image) => image.label !== label) : [];
  if (moving.length) await relabel(moving, () => label);
}

async function remove(images) {
  const title = `Remove ${photoCount(images.length)} from the model?`;
  if (
    !(await ask({
      title,
      text: `The stored ${images.length === 1 ? "copy is" : "copies are"} deleted. ${FOR_GOOD}`,
      yes: "Remove",
      danger: true,
    }))
  )
    return;
  toast("Removing…");
  const { removed } = await post("images/remove", { ids: images.map((image) => image.id) });
  await refreshStatus();
  toast(`Removed ${photoCount(removed)}`);
}

export const storedActions = (images, main = true) => [
  { key: "m", text: "Move", icon: "move", main, run: () => move(images) },
  { key: "d", text: "Remove", icon: "trash", run: () => remove(images) },
];

async function renameTo(old, name, merge) {
  const { version } = await post("classes/rename", { old, new: name, merge });
  await refreshStatus();
  const undo = async () => {
    await post("rollback", { version });
    await refreshStatus();
    location.hash = address("class", { name: old });
  };
  location.replace(address("class", { name }));
  toast(merge ? `Merged ${quote(old)} into ${quote(name)}` : `Renamed to ${quote(name)}`, { undo });
}

export async function mergeInto(old, name) {
  const text = `The two become one class, called ${quote(name)}. You can roll this back from the history.`;
  if (await ask({ title: `Merge ${quote(old)} into ${quote(name)}?`, text, yes: "Merge" }))
    await renameTo(old, name, true);
}

export async function mergeClass(old) {
  const name = await pickClass({ title: `Merge ${quote(old)} into…`, except: old, create: false });
  if (name) await mergeInto(old, name);
}

export async function renameClass(old) {
  const name = await askName({ title: `Rename ${quote(old)}`, value: old, yes: "Rename" });
  if (!name || name === old) return;
  const taken = [...model.classes.keys()].find((each) => each !== old && each.toLowerCase() === name.toLowerCase());
  await (taken ? mergeInto(old, taken) : renameTo(old, name, false));
}

export async function forgetClass(name) {
  const text = `The model stops giving this answer, and the class’s stored photos are deleted. ${FOR_GOOD}`;
  if (!(await ask({ title: `Remove the class ${quote(name)}?`, text, yes: "Remove class", danger: true }))) return;
  await post("classes/forget", { name });
  await refreshStatus();
  location.replace("#classes");
  toast(`Removed ${quote(name)}`);
}
