// Builds elements. Strings always become text, never markup.

function build(element, classes, rest) {
  element.classList.add(...classes);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(rest));
  return element;
}

const present = (children) =>
  children.flat(Infinity).filter((child) => child instanceof Node || typeof child === "string");

/** `h("p.note", {id: "x"}, "text", child)`. Children that are neither nodes nor strings are left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag), classes, rest);
}

export function svg(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, rest);
}

const wordingOf = (element) => element.ariaLabel ?? element.textContent;

/** Replaces the children, and hands the focus to the control of the same wording, or else to the screen. */
export function fill(parent, ...children) {
  const focused = parent.contains(document.activeElement) && document.activeElement;
  parent.replaceChildren(...present(children));
  if (!focused || focused === document.activeElement) return;
  const twin = [...parent.querySelectorAll(focused.localName)].find((each) => wordingOf(each) === wordingOf(focused));
  (twin ?? parent.closest("dialog, main"))?.focus({ preventScroll: true });
}

/** A `fill` that leaves the parent alone while `facts` stay the same, so that polling disturbs nothing. */
export function refill(parent, facts, make) {
  const drawn = JSON.stringify(facts);
  if (parent.drawn === drawn) return;
  parent.drawn = drawn;
  fill(parent, make());
}

export const address = (screen, query) => `#${screen}${query ? `?${new URLSearchParams(query)}` : ""}`;
