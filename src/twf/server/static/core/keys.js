// Keyboard shortcuts, which keep out of text fields and from under dialogs.

/** Such as "c", "Shift+c", "Ctrl+z" or "ArrowLeft". Command counts as Ctrl. */
export function keyOf({ key, ctrlKey, metaKey, altKey, shiftKey }) {
  const symbol = /^[^\p{L} ]$/u.test(key); // layouts differ in which of these need Shift
  const held = [(ctrlKey || metaKey) && "Ctrl", altKey && "Alt", shiftKey && !symbol && "Shift"];
  return [...held.filter(Boolean), key.length === 1 ? key.toLowerCase() : key].join("+");
}

/** `find(key)` gives what the key does, if anything. */
export function onKeys(target, find, signal) {
  const listener = (event) => {
    const dialog = document.querySelector("dialog[open]");
    if (event.defaultPrevented || event.target.matches("input:not([type=checkbox], [type=radio])")) return;
    const run = (!dialog || dialog === target) && find(keyOf(event), event);
    if (!run) return;
    event.preventDefault();
    run();
  };
  target.addEventListener("keydown", listener, { signal });
}
