import { ask, href } from "../api.js";
import { h } from "../dom.js";
import { number, sum, words } from "../format.js";
import { badge, card, chips, clientName, facts, muted, none, stat, stats, when } from "../parts.js";

const FATES = {
  breaks: ["needs the handshake", "bad"],
  mixed: ["uses both ways", "warn"],
  ready: ["needs no handshake", "good"],
  unknown: ["revision unknown", "quiet"],
};

export const title = () => "Clients";
export const load = ({ scope }) => ask("clients", scope);

export function render(clients, { about }) {
  if (!clients.length) return h("section.card", none("No client was seen in this range."));
  const having = (fate) => number(clients.filter((client) => client.without_handshake === fate).length);
  return [
    stats(
      stat("Clients", number(clients.length)),
      stat("Need the handshake", having("breaks")),
      stat("Use both ways", having("mixed")),
      stat("Need no handshake", having("ready")),
      stat("Compatibility findings", number(sum(clients.flatMap((client) => Object.values(client.findings))))),
    ),
    h(
      "div.grid",
      clients.map((client) => clientCard(client, about.servers.length > 1)),
    ),
  ];
}

function clientCard(client, showServer) {
  const listed = (counts) => (Object.keys(counts).length ? chips(Object.keys(counts).sort()) : muted("nothing"));
  const withCounts = (counts, label) =>
    Object.entries(counts)
      .sort()
      .map(([name, n]) => h("div", label(name), muted(` × ${number(n)}`)));
  const findings = withCounts(client.findings, (kind) => badge(words(kind), "warn"));
  const name = client.client
    ? h("a.name", { href: href("calls", "", { client: client.client }) }, client.client)
    : clientName("");
  return card(
    [name, muted(` ${client.version}`)],
    badge(...FATES[client.without_handshake]),
    facts([
      ["Server", showServer && client.server],
      ["Revisions", withCounts(client.revisions, (revision) => revision)],
      ["Declares", listed(client.capabilities)],
      ["Uses", listed(client.uses)],
      ["Findings", findings.length ? findings : muted("none")],
      ["Last seen", when(client.last_seen)],
    ]),
  );
}
