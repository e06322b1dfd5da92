// How the parts of the page hear of each other.
const bus = new EventTarget();

export const emit = (name) => bus.dispatchEvent(new Event(name));

/** Listens for any of the space-separated `names` until `signal` aborts. */
export function on(names, listener, signal) {
  for (const name of names.split(" ")) bus.addEventListener(name, () => listener(), { signal });
}

/** Like `on`, and also runs the listener now. */
export function follow(names, listener, signal) {
  on(names, listener, signal);
  listener();
}
