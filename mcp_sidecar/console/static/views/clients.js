// Which clients use which revision and features, and who would break without the handshake.

import { counted, number, sum, words } from "../format.js";
import { Card, Stat, badge, codes, facts, muted, none, when } from "../parts/blocks.js";
import { NO_VALUE, callsHref, namesServers, ofServer } from "../parts/links.js";
import { clientName } from "../parts/vocabulary.js";
import { hrefWith } from "../route.js";
import { html } from "../ui.js";

const NEEDS = {
  breaks: { label: "Need the handshake", badge: "needs the handshake", tone: "bad" },
  mixed: { label: "Use both ways", badge: "uses both ways", tone: "warn" },
  ready: { label: "Need no handshake", badge: "needs no handshake", tone: "good" },
  unknown: { label: "Not known", badge: "no served request named a revision", tone: "quiet" },
};

export const title = () => "Clients";
// A client that comes once a day still breaks, so this view opens on everything that is stored.
export const period = { name: "history", fallback: "all" };
export const load = (ask, { scope }) => ask("clients", scope);

export function Page({ data: clients, params, period, about }) {
  const having = (need) => clients.filter((client) => client.without_handshake === need);
  const stat = ([need, { label }]) =>
    (need !== "unknown" || having(need).length > 0) &&
    html`<${Stat} label=${label} value=${number(having(need).length)} to=${hrefWith({ need })} />`;
  const findings = sum(clients.flatMap((client) => Object.values(client.findings)));
  const shown = params.need ? having(params.need) : clients;
  return html`
    <p class="explanation">
      Up to revision 2025-11-25, a client opens with a <b>handshake</b>: an <code>initialize</code> request, which
      starts a session. Revision 2026-07-28 has none. A client that needs the handshake stops working if its server
      drops the older revisions.
      ${
        period.range !== "all" &&
        html` Clients that did not come in this period are left out:
          <a href=${hrefWith({ history: "" })}>see them all</a>.`
      }
    </p>
    <dl class="stats">
      <${Stat} label="Clients" value=${number(clients.length)} to=${hrefWith({ need: "" })} />
      ${Object.entries(NEEDS).map(stat)}
      <${Stat} label="Compatibility findings" value=${number(findings)} />
    </dl>
    ${
      shown.length
        ? html`<div class="grid">${shown.map((client) => clientCard(client, period, about))}</div>`
        : html`<${Card}>${none("No such client was seen in this period.")}<//>`
    }
  `;
}

function clientCard(client, period, about) {
  const filter = {
    ...ofServer(client.server, about),
    range: period.range,
    method: "any",
    client: client.client || NO_VALUE,
    client_version: client.version || NO_VALUE,
  };
  const listed = (counts) => (Object.keys(counts).length ? codes(Object.keys(counts)) : muted("nothing"));
  const revision = ([name, requests]) => {
    const to = callsHref({ ...filter, protocol_version: name === "unknown" ? NO_VALUE : name });
    return html`<div>${name} ${muted("·")} <a href=${to}>${counted(requests, "request")}</a></div>`;
  };
  const finding = ([kind, times]) => {
    const to = callsHref({ ...filter, finding: kind });
    return html`<div>${badge(words(kind), "warn")} ${muted("·")} <a href=${to}>${counted(times, "time")}</a></div>`;
  };
  const name = html`<a class="name" href=${callsHref(filter)}>${clientName(client.client)}</a
    >${muted(` ${client.version}`)}`;
  const need = NEEDS[client.without_handshake];
  return html`
    <${Card} key=${JSON.stringify(filter)} title=${name} aside=${badge(need.badge, need.tone)}>
      ${facts([
        ["Server", namesServers(about) && client.server],
        ["Revisions", Object.entries(client.revisions).map(revision)],
        ["Declares", listed(client.capabilities)],
        ["Uses", listed(client.uses)],
        ["Findings", Object.keys(client.findings).length > 0 && Object.entries(client.findings).map(finding)],
        ["Last seen", when(client.last_seen)],
      ])}
    <//>
  `;
}
