// Loads a page's data, keeps it fresh, and knows how old it is.

import { Reading } from "../api.js";
import { listen, useEffect, useRef, useState } from "../ui.js";

const REFRESH_MS = 2000;
const LONGEST_PAUSE_MS = 10_000;
// A hold ends this long after the last movement, so that a forgotten pointer does not freeze the page.
const HOLD_MS = 30_000;
const HOLD_CHECK_MS = 200;
const PAGES_KEPT = 20;

// The last answer for each address, so that Back shows at once the rows that were left.
const answers = new Map();

/**
 * Calls `load(reading)` now, and again and again until its result has `isFinal`. A new `key` starts afresh.
 * Gives `answer` (the result, with `reading` and `askedAt`), the last `error`, and why updates are `held`.
 */
export function useLive(key, load) {
  const [state, setState] = useState({});
  const holdReason = useHold();
  useEffect(() => {
    const stop = new AbortController();
    const update = (changes) => stop.signal.aborted || setState({ key, answer: answers.get(key), ...changes });
    keepFresh(key, load, holdReason, update, stop.signal);
    return () => stop.abort();
  }, [key]);
  return state.key === key ? state : { answer: answers.get(key) };
}

async function keepFresh(key, load, holdReason, update, signal) {
  let isFirst = true;
  let previousTook = 0;
  while (!signal.aborted) {
    const askedAt = Date.now();
    const reading = new Reading(signal);
    let error;
    try {
      const answer = { ...(await load(reading)), reading, askedAt };
      // The pointer may have arrived while the query ran.
      if (isFirst || !holdReason()) remember(key, answer);
      isFirst = false;
    } catch (failure) {
      error = failure;
    }
    update({ error });
    if (error ? error.status === 401 : answers.get(key).isFinal && !reading.downSources.size) return;
    // A slow query is repeated less often, so that an open tab never keeps a core busy. One stall does not count.
    const took = Date.now() - askedAt;
    await sleep(Math.min(Math.max(REFRESH_MS, 4 * Math.min(took, previousTook)), LONGEST_PAUSE_MS));
    previousTook = took;
    let held;
    while (!signal.aborted && (document.hidden || (!error && holdReason()))) {
      if (held !== holdReason()) update({ error, held: (held = holdReason()) });
      await sleep(HOLD_CHECK_MS);
    }
  }
}

function remember(key, answer) {
  answers.delete(key);
  answers.set(key, answer);
  if (answers.size > PAGES_KEPT) answers.delete(answers.keys().next().value);
}

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** A function that says why the page must keep still, if it must: rows may not move under a pointer or a selection. */
function useHold() {
  const last = useRef({ time: 0, target: null }).current;
  useEffect(
    () =>
      listen(["pointermove", "pointerdown", "selectionchange"], ({ type, target, pointerType }) => {
        last.time = Date.now();
        if (type !== "selectionchange") last.target = pointerType === "touch" ? null : target;
      }),
    [],
  );
  return () => {
    if (Date.now() - last.time > HOLD_MS) return undefined;
    const selection = getSelection();
    if (String(selection) && document.querySelector("#content")?.contains(selection.anchorNode)) {
      return "text is selected";
    }
    return last.target?.closest?.("[data-rows]")?.matches(":hover") ? "you point at a list" : undefined;
  };
}

/** The time, once a second. */
export function useClock() {
  const [, setTicks] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => setTicks((ticks) => ticks + 1), 1000);
    return () => clearInterval(timer);
  }, []);
  return Date.now();
}
