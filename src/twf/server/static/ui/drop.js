// Takes files and folders that are dropped or pasted anywhere on the page.
import { h } from "../core/dom.js";
import { icon } from "./icons.js";
import { attempt, toast } from "./toast.js";

const promised = (target, method) => new Promise((resolve, reject) => target[method](resolve, reject));

async function filesIn(entry) {
  if (entry.isFile) return [{ file: await promised(entry, "file"), path: entry.fullPath.slice(1) }];
  const reader = entry.createReader();
  const found = [];
  // A reader gives a hundred entries at a time.
  for (let entries; (entries = await promised(reader, "readEntries")).length;)
    found.push(await Promise.all(entries.map(filesIn)));
  return found.flat(2);
}

export const withPath = (file) => ({ file, path: file.webkitRelativePath || file.name });

async function filesOf(transfer) {
  const read = (item) => (item.webkitGetAsEntry() ? filesIn(item.webkitGetAsEntry()) : withPath(item.getAsFile()));
  return (await Promise.all([...transfer.items].filter((item) => item.kind === "file").map(read))).flat();
}

/** `target()` gives `{text, take}` while the page takes files; `take` gets a list of `{file, path}`. */
export function acceptDrops(target) {
  const words = h("strong");
  const veil = h("div.veil", { hidden: true }, h("div", h("span.emblem", icon("photo")), words));
  document.body.append(veil);

  function receive(event, transfer) {
    veil.hidden = true;
    if (!transfer.types.includes("Files")) return;
    event.preventDefault();
    const take = target()?.take;
    const unreadable = () => toast("The browser could not read those files.", { error: true });
    if (take) filesOf(transfer).then((files) => attempt(() => take(files)), unreadable);
  }

  addEventListener("dragover", (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    words.textContent = target()?.text ?? "";
    veil.hidden = !target();
  });
  addEventListener("dragleave", (event) => (veil.hidden ||= !event.relatedTarget));
  addEventListener("drop", (event) => receive(event, event.dataTransfer));
  addEventListener("paste", (event) => receive(event, event.clipboardData));
}
