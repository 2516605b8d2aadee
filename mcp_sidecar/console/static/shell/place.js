// Keeps the reader's place: a new page starts at its top, and Back, Forward and reload return to where it was.

import { listen, useEffect, useLayoutEffect, useRef } from "../ui.js";

const SAVE_AFTER_MS = 150;

history.scrollRestoration = "manual";

/** `page` changes with the view, its subject or the page of a list. The position can only be restored once the page `isDrawn`. */
export function usePlace(route, page, isDrawn) {
  const place = useRef({ page, wanted: undefined }).current;

  useEffect(() => {
    let timer;
    const save = () => {
      clearTimeout(timer);
      if (place.wanted === undefined) history.replaceState({ ...history.state, scrollY }, "");
    };
    const stops = [
      listen(["click", "beforeunload"], save),
      listen(["popstate"], () => clearTimeout(timer)),
      listen(["scroll"], () => {
        clearTimeout(timer);
        timer = setTimeout(save, SAVE_AFTER_MS);
      }),
    ];
    return () => stops.forEach((stop) => stop());
  }, []);

  useLayoutEffect(() => {
    place.wanted = route.state.scrollY;
    if (place.page === page) return;
    place.page = page;
    scrollTo(0, 0);
    // Otherwise the keyboard would start again from the top of the document, since the followed link is gone.
    if (!document.activeElement.closest("header")) document.querySelector("main").focus({ preventScroll: true });
  }, [route]);

  useLayoutEffect(() => {
    if (!isDrawn || place.wanted === undefined) return;
    scrollTo(0, place.wanted);
    place.wanted = undefined;
  });
}
