// The address bar holds the console's state: `#/view/subject?name=value`.

import { queryOf } from "./api.js";
import { parseSpan } from "./time.js";
import { listen, useLayoutEffect, useState } from "./ui.js";

/** These filters narrow every view. */
export const FILTERS = ["server", "tool", "tenant", "subject", "client", "release"];
/** These narrow the list of calls alone. */
export const CALL_FILTERS = [
  ...["state", "outcome", "reason", "error_ref", "run", "method", "violation", "finding"],
  ...["instance", "client_version", "protocol_version"],
];
// Every link keeps these, so that a paused moment and its filters hold on the next page too.
const CARRIED = ["range", "history", "until", ...FILTERS];
const NAVIGATED = "console:navigated";

const isSpan = (text) => text === "all" || parseSpan(text) !== undefined;
// A moment that was cut short in a chat message would otherwise be a day in 1970.
const isMoment = (text) => /^\d{13}$/.test(text);
const CHECKS = new Map([
  ["range", isSpan],
  ["history", isSpan],
  ["since", isMoment],
  ["until", isMoment],
]);

/** `damaged` lists the parameters that could not be read, which are left out of `params`. */
export function route() {
  const [, view, subject, query] = location.hash.match(/^#?\/?([^/?]*)\/?([^?]*)\??(.*)$/s);
  const pairs = [...new URLSearchParams(query)].filter(([, value]) => value);
  const isSound = ([name, value]) => CHECKS.get(name)?.(value) ?? true;
  const { since, ...params } = Object.fromEntries(pairs.filter(isSound));
  // Grafana's links give both ends of the period.
  if (since && params.until > since) params.range ??= `${params.until - since}ms`;
  return {
    hash: location.hash,
    view,
    subject: decodeLeniently(subject),
    params,
    damaged: pairs.filter((pair) => !isSound(pair)).map((pair) => pair.join("=")),
    state: history.state ?? {},
  };
}

/** decodeURIComponent throws on a broken escape. */
const decodeLeniently = (text) =>
  new URLSearchParams(`_=${text.replaceAll("+", "%2B").replaceAll("&", "%26")}`).get("_");

export const pick = (values, names) =>
  Object.fromEntries(names.filter((name) => values[name]).map((name) => [name, values[name]]));

export function href(view, subject = "", params = {}) {
  const query = queryOf({ ...pick(route().params, CARRIED), ...params });
  return `#/${view}${subject && `/${encodeURIComponent(subject)}`}${query && `?${query}`}`;
}

/** A link to this view with some parameters changed. A change starts a list from its first page again. */
export function hrefWith(changes) {
  const { view, subject, params } = route();
  return href(view, subject, { ...params, before: "", ...changes });
}

/** `state` is kept in the tab's history, where a copied link does not carry it. */
export function go(url, { replace = false, state = {} } = {}) {
  if (replace) history.replaceState({ ...history.state, ...state }, "", url);
  else history.pushState(state, "", url);
  dispatchEvent(new Event(NAVIGATED));
}

/** Gives a route another address, unless the reader has moved on since it was drawn. */
export function redirect(from, url, state) {
  if (from.hash === location.hash && from.state.typed === route().state.typed) go(url, { replace: true, state });
}

export const change = (changes, options) =>
  go(hrefWith(changes), { ...options, state: pick(route().state, ["typed"]) });

export function useRoute() {
  const [current, setCurrent] = useState(route);
  useLayoutEffect(() => listen(["popstate", "hashchange", NAVIGATED], () => setCurrent(route())), []);
  return current;
}
