// Routing, the toolbar and live refresh. A view exports `title`, `load` and `render`, and may have `controls`.

import { ask, hasToken, href, hrefWith, rememberToken, route } from "./api.js";
import { h, refill } from "./dom.js";
import { moment } from "./format.js";
import { noData, notice } from "./parts.js";
import * as calls from "./views/calls.js";
import * as clients from "./views/clients.js";
import * as overview from "./views/overview.js";
import * as tools from "./views/tools.js";
import * as trace from "./views/trace.js";

const VIEWS = new Map(Object.entries({ overview, calls, tools, clients, trace }));
const RANGES = new Map(
  Object.entries({ "5m": 3e5, "15m": 9e5, "1h": 3.6e6, "24h": 8.64e7, "7d": 6.048e8, "30d": 2.592e9 }),
);
const REFRESH_MS = 2000;

const [nav, search, main, toolbar, problem, content] = [
  "nav",
  "[role=search]",
  "main",
  "#toolbar",
  "#problem",
  "#content",
].map((selector) => document.querySelector(selector));
let turn = 0;
let timer;
let drawn = {};
let clockOffset = 0;
let pressed = false;

async function show(isRefresh = false) {
  clearTimeout(timer);
  // Redrawing would undo a selection, or swallow a click.
  if (isRefresh && (document.hidden || pressed || String(getSelection()))) return later(0);
  const mine = ++turn;
  const began = performance.now();
  const { view: name, subject, params } = route();
  const view = VIEWS.get(name) ?? overview;
  try {
    const about = await ask("about");
    clockOffset = about.now - Date.now();
    const range = RANGES.has(params.range) ? params.range : fittingRange(about);
    const until = Number(params.until) || undefined;
    const context = {
      subject,
      params,
      about,
      range,
      until,
      scope: { span: RANGES.get(range), until, server: params.server },
    };
    const data = about.last_time ? await view.load(context) : undefined;
    if (mine !== turn) return;
    refill(problem);
    draw(view, data, context);
    if (!until && (data === undefined || (view.isLive?.(data) ?? true))) later(performance.now() - began);
  } catch (error) {
    if (mine !== turn) return;
    drawn = {};
    if (error.status === 401) return askForToken();
    refill(problem, h("p", error.message));
    if (!isRefresh) refill(content);
    later(performance.now() - began);
  }
}

/** A slow query is repeated less often, so that an open tab never keeps a core busy. */
function later(took) {
  timer = setTimeout(show, Math.max(REFRESH_MS, 10 * took), true);
}

/** The shortest range that shows the latest traffic, and up to an hour of history. */
function fittingRange({ now, first_time, last_time }) {
  const needed = Math.max(now - (last_time ?? now), Math.min(now - (first_time ?? now), RANGES.get("1h")));
  return [...RANGES].find(([, span]) => span >= needed)?.[0] ?? "30d";
}

function draw(view, data, context) {
  const state = {
    toolbar: JSON.stringify([location.hash, context.range, context.about.servers, data === undefined]),
    content: JSON.stringify([location.hash, data]),
  };
  if (state.toolbar !== drawn.toolbar) {
    const title = view.title(context, data);
    document.title = `${title} · mcp-sidecar`;
    drawNav(view, context);
    refill(toolbar, data !== undefined && [h("h1", title), view !== trace && controls(view, context)]);
  }
  if (state.content !== drawn.content || view.showsAges?.(data)) {
    refill(content, data === undefined ? noData() : view.render(data, context));
  }
  drawn = state;
}

function drawNav(current, { until }) {
  const links = [...VIEWS]
    .filter(([, view]) => view !== trace)
    .map(([name, view]) => {
      const isCurrent = view === (current === trace ? calls : current);
      return h("a", { href: href(name, "", { until }), "aria-current": isCurrent && "page" }, view.title({}));
    });
  refill(nav, links);
}

function controls(view, context) {
  const { about, params, range, until } = context;
  const go = (changes) => (location.hash = hrefWith(changes));
  const servers = ["", ...about.servers].map((name) =>
    h("option", { value: name, selected: name === params.server }, name || "All servers"),
  );
  const ranges = [...RANGES.keys()].map((name) =>
    h("a", { href: hrefWith({ range: name }), "aria-current": name === range && "true" }, name),
  );
  // A pause goes into the URL, so that a pasted link shows the same moment.
  const toggle = () => go(until ? { until: "" } : { until: Date.now() + clockOffset, range });
  return h(
    "div.controls",
    about.servers.length > 1 || params.server
      ? h(
          "select",
          { name: "server", "aria-label": "Server", onchange: ({ target }) => go({ server: target.value }) },
          servers,
        )
      : about.servers.map((name) => h("span.server", name)),
    view.controls?.(context) ?? h("div.segments", { role: "group", "aria-label": "Time range" }, ranges),
    h(
      `button.${until ? "paused" : "live"}`,
      { name: "pause", "aria-label": until ? "Resume" : "Pause", title: until ? "Resume" : "Pause", onclick: toggle },
      until ? `Paused at ${moment(until)}` : "Live",
    ),
  );
}

function askForToken() {
  const input = h("input", {
    type: "password",
    name: "token",
    "aria-label": "Token",
    required: true,
    pattern: "[ -~]+",
  });
  const submit = (event) => {
    event.preventDefault();
    rememberToken(input.value.trim());
    show();
  };
  refill(toolbar);
  refill(problem, hasToken() && h("p", "That token was refused."));
  refill(
    content,
    notice(
      "This console needs its token",
      h("p", "It is the sidecar's ", h("code", "--console-token"), ". This tab keeps it until you close it."),
      h("form.row", { onsubmit: submit }, input, h("button", "Open")),
    ),
  );
  input.focus();
}

search.addEventListener("submit", (event) => {
  event.preventDefault();
  const id = new FormData(search).get("id").trim();
  if (!id) return;
  search.reset();
  location.hash = href("trace", id);
  main.focus({ preventScroll: true });
});

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input, select")) return;
  event.preventDefault();
  search.querySelector("input").focus();
});
addEventListener("pointerdown", () => (pressed = true));
for (const name of ["pointerup", "pointercancel", "contextmenu", "change"])
  addEventListener(name, () => (pressed = false));
addEventListener("hashchange", ({ oldURL, newURL }) => {
  if (oldURL.split("?")[0] !== newURL.split("?")[0]) {
    scrollTo(0, 0);
    // Else the keyboard would go on from wherever the new view has the link that was followed.
    if (main.contains(document.activeElement)) main.focus({ preventScroll: true });
  }
  show();
});
show();
