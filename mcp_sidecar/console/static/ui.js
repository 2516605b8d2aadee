// Preact and htm. Templates build elements, never markup, so text from traffic stays text.

import htm from "./vendor/htm/htm.module.js";
import { h } from "./vendor/preact/preact.module.js";

export { render } from "./vendor/preact/preact.module.js";
export { useEffect, useLayoutEffect, useRef, useState } from "./vendor/preact/hooks.module.js";

const build = htm.bind(h);
const templates = new WeakMap();

/** htm drops a line break, where HTML makes it a space. With this, wrapping a long sentence never joins two words. */
export function html(strings, ...values) {
  if (!templates.has(strings)) {
    const parts = [...strings];
    parts[0] = parts[0].replace(/^\s*\n\s*/, "");
    parts[parts.length - 1] = parts.at(-1).replace(/\s*\n\s*$/, "");
    templates.set(
      strings,
      parts.map((part) => part.replace(/\s*\n\s*/g, " ")),
    );
  }
  return build(templates.get(strings), ...values);
}

/** Listens on the window, where the document's events arrive too. Returns the function that stops it. */
export function listen(names, listener) {
  const stop = new AbortController();
  for (const name of names) addEventListener(name, listener, { signal: stop.signal, passive: name === "scroll" });
  return () => stop.abort();
}
