// Elements are only ever built from nodes and strings, so text from traffic cannot become markup.

/** `h("td.number", {title}, ...children)`. Children may be nested lists; absent and false ones are left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") Object.assign(element.style, value);
    else if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  element.append(...nodes(rest));
  return element;
}

const nodes = (children) => children.flat(Infinity).filter((child) => child != null && child !== false);

/** Replaces the children, and keeps the keyboard's place and the sideways scroll of tables. */
export function refill(parent, ...children) {
  const all = (selector) => [...parent.querySelectorAll(selector)];
  const identity = (element) => element.dataset.key ?? element.getAttribute("href") ?? element.name;
  const focused = parent.contains(document.activeElement) && identity(document.activeElement);
  const scrolled = all(".scroll").map((element) => element.scrollLeft);
  parent.replaceChildren(...nodes(children));
  all(".scroll").forEach((element, at) => (element.scrollLeft = scrolled[at] ?? 0));
  if (focused)
    all("a, button, input, select")
      .find((each) => identity(each) === focused)
      ?.focus({ preventScroll: true });
}
