// The top of every page: the views, the search for an id, and whether the figures are live.

import { age, moment } from "../format.js";
import { change, go, href } from "../route.js";
import { html, listen, useEffect, useRef } from "../ui.js";
import { useClock } from "./live.js";

// Three refreshes in a row have not come.
const STALE_MS = 7000;

export function Header({ links, live, route }) {
  // In a narrow window the views scroll sideways, and the current one must be among those in sight.
  useEffect(() => {
    const link = document.querySelector("nav [aria-current]");
    link?.parentElement.scrollTo({ left: link.offsetLeft - (link.parentElement.clientWidth - link.clientWidth) / 2 });
  }, [route.view, links.length]);
  return html`
    <header>
      <a class="brand" href=${href("")}>
        <img src="icon.svg" alt="" width="24" height="24" />
        <span>mcp-sidecar</span>
      </a>
      <nav aria-label="Views">
        ${links.map(
          ({ name, label, isCurrent }) =>
            html`<a key=${name} href=${href(name)} aria-current=${isCurrent ? "page" : null}>${label}</a>`,
        )}
      </nav>
      <${Search} />
      <${LiveButton} live=${live} until=${route.params.until} />
    </header>
  `;
}

function Search() {
  const input = useRef();
  useEffect(
    () =>
      listen(["keydown"], (event) => {
        if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input, select")) return;
        event.preventDefault();
        input.current.focus();
      }),
    [],
  );
  const submit = (event) => {
    event.preventDefault();
    const typed = input.current.value.trim();
    if (!typed) return;
    input.current.value = "";
    // A task or session id can act as a credential, so what was typed never enters the URL.
    go(href("trace"), { state: { typed } });
    document.querySelector("main").focus({ preventScroll: true });
  };
  return html`
    <form role="search" onSubmit=${submit}>
      <input
        ref=${input}
        type="search"
        aria-label="Find any id"
        aria-keyshortcuts="/"
        autocomplete="off"
        spellcheck=${false}
        placeholder="Trace, call, run or task id"
      />
      <kbd aria-hidden="true">/</kbd>
    </form>
  `;
}

function LiveButton({ live, until }) {
  const { tone, text, hint } = freshness(live, until, useClock());
  const period = live.answer?.period;
  // The moment on the screen goes into the URL, so that a pasted link shows the same figures.
  const toggle = () => change(until ? { until: "" } : { until: period.until, [period.name]: period.range });
  return html`
    <button class="freshness ${tone}" title=${hint} disabled=${!until && !period} onClick=${toggle}>
      <span id="freshness">${text}</span>
      <span class="action">${until ? "Resume" : "Pause"}</span>
    </button>
  `;
}

/** Green means that the figures on the screen are a few seconds old at most. */
function freshness({ answer, error, held }, until, now) {
  if (until) return { tone: "paused", text: `Paused at ${moment(Number(until))}` };
  if (!answer) return error ? { tone: "bad", text: "No answer" } : { tone: "quiet", text: "Loading" };
  const old = age(now - answer.askedAt);
  if (error) return { tone: "bad", text: `Stale, ${old} old`, hint: error.message };
  if (held) return { tone: "warn", text: `Held, ${old} old`, hint: `Updates are held while ${held}.` };
  if (now - answer.askedAt > STALE_MS) return { tone: "warn", text: `Stale, ${old} old` };
  if (answer.reading.silentMs) return { tone: "bad", text: "Sidecar stalled" };
  if (answer.reading.downSources.size) return { tone: "warn", text: "Partly live" };
  return { tone: "good", text: "Live" };
}
