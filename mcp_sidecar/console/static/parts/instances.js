// On a hub: the sidecars whose record is not whole. The figures lack whatever they did not send.

import { counted, number } from "../format.js";
import { html } from "../ui.js";
import { when } from "./blocks.js";

const SHOWN = 5;

let isHub = true;

/** Their state is only known as of now, so a paused page has none. */
export async function loadIncomplete(ask, { scope, period }) {
  if (!isHub || period.isPaused) return [];
  try {
    const query = JSON.stringify({ since: period.since, server: scope.server ? [scope.server] : [] });
    return (await ask("hub/instances", { query })).filter(({ state, missing }) => state === "silent" || missing);
  } catch (error) {
    if (error.status !== 404) throw error;
    isHub = false;
    return [];
  }
}

export function Incomplete({ instances }) {
  const line = ({ instance, server, state, last_seq, last_time, missing }) => html`
    <li key=${instance}>
      <b>${instance}</b> of ${server}
      ${state === "silent" && html` has gone silent. Its record ends at ${when(last_time)}, with seq ${number(last_seq)}.`}
      ${missing > 0 && `${state === "silent" ? " It" : ""} has ${counted(missing, "record")} missing.`}
    </li>
  `;
  const more = instances.length - SHOWN;
  return (
    instances.length > 0 &&
    html`
      <ul class="banner warn">
        ${instances.slice(0, SHOWN).map(line)}
        ${more > 0 && html`<li>And ${more} more: see <code>mcp-sidecar hub instances</code>.</li>`}
      </ul>
    `
  );
}
