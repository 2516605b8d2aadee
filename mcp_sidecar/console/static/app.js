// The frame around every view. `views/index.js` says what a view is.

import { FILTERS, href, pick, redirect, useRoute } from "./route.js";
import { FilterChips, FilterFields } from "./shell/filters.js";
import { Header } from "./shell/header.js";
import { useLive } from "./shell/live.js";
import { NoSuchView, NoTraffic, Problems, TokenForm } from "./shell/notices.js";
import { PeriodControls, PeriodLine } from "./shell/period.js";
import { usePlace } from "./shell/place.js";
import { periodOf } from "./time.js";
import { html, render, useEffect, useRef, useState } from "./ui.js";
import { firstView, navigation, viewOf } from "./views/index.js";

// Events can reach a store late, as from a hub's queue. A paused page looks again until its moment is this old.
const SETTLED_MS = 30_000;

async function load(route, { ask }) {
  const about = await ask("about");
  const view = viewOf(route, about);
  const period = periodOf(route.params, about, view?.period ?? {});
  const scope = { ...pick(route.params, FILTERS), since: period.since, until: period.until };
  const context = { ...route, about, period, scope };
  const data = route.view && view && about.last_time ? await view.load(ask, context) : undefined;
  return { about, period, view, data, isFinal: period.isPaused && about.now - period.until > SETTLED_MS };
}

function App() {
  const route = useRoute();
  const [tokensGiven, setTokensGiven] = useState(0);
  // Choosing a call changes only what is drawn, so it loads nothing.
  const { call: _, ...asked } = route.params;
  const page = JSON.stringify([route.view, route.subject, route.subject ? "" : route.state.typed]);
  const live = useLive(JSON.stringify([page, asked, tokensGiven]), (reading) => load(route, reading));

  // While a new filter or period loads, the page keeps its last answer, dimmed. So it neither jumps nor loses focus.
  const last = useRef({}).current;
  if (live.answer) Object.assign(last, { page, answer: live.answer });
  const answer = live.answer ?? (last.page === page && !live.error ? last.answer : undefined);
  const about = last.answer?.about;
  const view = answer ? answer.view : viewOf(route, about);
  const context = { ...route, about, period: answer?.period, data: answer?.data };
  const title = view?.title(context) ?? "";

  usePlace(route, `${page} ${route.params.before}`, Boolean(live.answer));
  useEffect(() => {
    document.title = [title, "mcp-sidecar"].filter(Boolean).join(" · ");
  }, [title]);

  // The first page depends on the servers, so a link must name the one that was shown.
  useEffect(() => {
    if (!route.view && live.answer) redirect(route, href(firstView(route, about), "", route.params));
  }, [route, live.answer]);

  const needsToken = live.error?.status === 401;
  const isEmpty = about && !about.last_time;
  const isOutdated = answer && (live.error || !live.answer);
  return html`
    <${Header} links=${navigation(view, about)} live=${live} route=${route} />
    <main tabindex="-1">
      <${Problems} route=${route} live=${live} />
      ${needsToken && html`<${TokenForm} onGiven=${() => setTokensGiven(tokensGiven + 1)} />`}
      ${!needsToken && view && about && !isEmpty && html`<${Toolbar} view=${view} title=${title} context=${context} />`}
      <div id="content" class=${isOutdated ? "outdated" : ""} aria-busy=${!live.answer && !live.error}>
        ${!needsToken && answer && route.view && html`<${Content} key=${page} view=${view} context=${context} />`}
      </div>
    </main>
  `;
}

function Content({ view, context }) {
  if (!view) return html`<${NoSuchView} />`;
  return context.data === undefined ? html`<${NoTraffic} />` : html`<${view.Page} ...${context} />`;
}

function Toolbar({ view, title, context }) {
  const { params, period, about } = context;
  const [isOpen, setOpen] = useState(false);
  const hasPeriod = view.period !== null;
  const hasFields = hasPeriod && (isOpen || Boolean(view.Filters));
  return html`
    <div id="toolbar">
      <div class="heading">
        <h1>${title}</h1>
        ${period ? html`<${PeriodLine} period=${period} about=${about} hasPeriod=${hasPeriod} />` : html`<p id="period" />`}
      </div>
      <div class="controls">
        ${
          hasPeriod &&
          !view.Filters &&
          html`<button aria-expanded=${isOpen} onClick=${() => setOpen(!isOpen)}>Filter</button>`
        }
        ${hasPeriod && period && html`<${PeriodControls} period=${period} about=${about} />`}
      </div>
      ${
        hasFields &&
        html`
          <${FilterFields} params=${params} period=${period} hasSeveralServers=${about.servers.length > 1}>
            ${view.Filters && html`<${view.Filters} params=${params} />`}
          <//>
        `
      }
      ${hasPeriod && html`<${FilterChips} params=${params} names=${view.chips ?? (hasFields ? [] : FILTERS)} />`}
    </div>
  `;
}

render(html`<${App} />`, document.querySelector("#app"));
