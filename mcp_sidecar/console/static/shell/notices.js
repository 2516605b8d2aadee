// What the page says when it cannot show everything, or anything.

import { hasToken, rememberToken } from "../api.js";
import { age, moment, momentText } from "../format.js";
import { Notice } from "../parts/blocks.js";
import { href } from "../route.js";
import { html, useEffect, useRef } from "../ui.js";

export function Problems({ route, live: { answer, error } }) {
  const problems = [];
  if (route.damaged.length) {
    problems.push(["warn", `Part of this link cannot be read, and is ignored: ${route.damaged.join(", ")}.`]);
  }
  if (error?.status === 400) {
    const restart = html`<a href="#/${route.view}">Open this view without its filters.</a>`;
    problems.push(["warn", html`This link asks for something that cannot be shown. ${restart}`]);
  } else if (error && error.status !== 401) {
    const shown = answer ? ` What you see is from ${moment(answer.period.until)}.` : "";
    problems.push(["bad", `${error.message}${shown}${error.status ? "" : " Trying again…"}`]);
  }
  if (answer && !error) problems.push(...sourceProblems(answer));
  return html`
    <div id="problems" role="alert">${problems.map(([tone, text]) => html`<p class="banner ${tone}">${text}</p>`)}</div>
  `;
}

function* sourceProblems({ reading, about, period }) {
  if (reading.silentMs) {
    yield [
      "bad",
      `The sidecar has been stalled for ${age(reading.silentMs)}. It relays and records nothing meanwhile.`,
    ];
  }
  for (const [source, cause] of reading.downSources) {
    yield ["warn", html`<b>${source} is down</b>, so its calls are missing here. <span class="muted">${cause}</span>`];
  }
  if (period.isPaused && about.first_time > period.until) {
    yield [
      "warn",
      `The store holds nothing from before ${momentText(about.first_time)}. Older events may have expired.`,
    ];
  }
}

export function TokenForm({ onGiven }) {
  const input = useRef();
  useEffect(() => input.current.focus(), []);
  const submit = (event) => {
    event.preventDefault();
    rememberToken(input.current.value.trim());
    onGiven();
  };
  return html`
    <${Notice} title="This console needs its token">
      <p>It is the sidecar's <code>--console-token</code>. This tab keeps it until you close it.</p>
      <form class="row" onSubmit=${submit}>
        <input ref=${input} type="password" aria-label="Token" required pattern="[ -~]+" />
        <button>Open</button>
      </form>
      ${hasToken() && html`<p class="refusal" role="alert">That token was refused.</p>`}
    <//>
  `;
}

export const NoSuchView = () => html`
  <${Notice} title="There is no such page">
    <p>The link may have been cut short. <a href=${href("")}>Go to the first page.</a></p>
  <//>
`;

export const NoTraffic = () => html`
  <${Notice} title="No traffic yet">
    <p>This page fills as soon as a client calls a server through the sidecar.</p>
    <h3>If it is running, point your client at its --listen address, or make a few read-only calls</h3>
    <pre>mcp-sidecar check http://localhost:8080/mcp</pre>
    <h3>If not, see it with sample traffic</h3>
    <pre>mcp-sidecar demo</pre>
    <h3>Put it in front of an HTTP server, and point your client at port 8080</h3>
    <pre>mcp-sidecar run --upstream http://localhost:3000/mcp</pre>
    <h3>Wrap a stdio server in your client's configuration</h3>
    <pre>mcp-sidecar stdio -- python server.py</pre>
  <//>
`;
