// Who uses the server, and how much.

import { bytes, capital, compact, duration, number } from "../format.js";
import { Card, Choices, muted, none, share } from "../parts/blocks.js";
import { NO_VALUE, callsHref, figureLink } from "../parts/links.js";
import { Table } from "../parts/table.js";
import { toolName } from "../parts/vocabulary.js";
import { change } from "../route.js";
import { html } from "../ui.js";

const FIELDS = Object.fromEntries(["tenant", "subject", "client", "tool", "run", "server"].map((f) => [f, capital(f)]));
const MOST_LISTED = 100;

export const title = () => "Usage";

/** Without a choice, it goes by the first field in which any call has a value. */
export async function load(ask, { scope, params }) {
  for (const by of params.by ? [params.by] : ["tenant", "subject", "client", "tool"]) {
    const rows = await ask("usage", { ...scope, by, sort: params.sort });
    if (params.by || by === "tool" || rows.some((row) => row.name)) return { by, rows };
  }
}

export function Page({ data: { by, rows }, params }) {
  const sort = params.sort ?? "calls";
  const filterOf = (row, outcome) => ({ [by]: row.name || NO_VALUE, outcome });
  const name = (row) => html`
    <a class="name" href=${callsHref(filterOf(row))}>
      ${row.name ? (by === "tool" ? toolName(row.name) : row.name) : muted(`no ${by}`)}
    </a>
  `;
  // The server sorts, since it sends only the first rows.
  const measure = (heading, field, format, { outcome, classes = "" } = {}) => {
    const most = Math.max(...rows.map((row) => row[field]));
    const text = (row) =>
      field === sort ? share(row[field] / most || 0, "accent", format(row[field])) : format(row[field]);
    return {
      heading,
      classes: `number ${field === sort ? "" : classes}`,
      isSorted: field === sort,
      onSort: () => change({ by, sort: field }),
      cell: (row) => figureLink(row[field], text(row), filterOf(row, outcome)),
    };
  };
  const columns = [
    { heading: FIELDS[by], cell: name, classes: "clip long" },
    measure("Calls", "calls", number),
    measure("Failed", "failed", number, { outcome: "failed" }),
    measure("Rejected", "rejected", number, { outcome: "rejected", classes: "optional" }),
    measure("Server time", "server_ms", duration, { classes: "optional" }),
    measure("Results", "result_bytes", bytes, { classes: "optional" }),
    {
      heading: "Tokens, estimated",
      cell: (row) => compact(row.estimated_result_tokens),
      classes: "number muted optional",
    },
    by !== "subject" && { heading: "Subjects", cell: (row) => number(row.subjects), classes: "number muted optional" },
  ];
  const choices = html`<${Choices} name="by" label="Group by" choices=${FIELDS} params=${{ by }} />`;
  return html`
    <${Card}
      kind="flush"
      title=${rows.length < MOST_LISTED ? `By ${by}` : `The first ${MOST_LISTED}, by ${by}`}
      aside=${choices}
    >
      ${
        rows.length
          ? html`<${Table} columns=${columns} rows=${rows} keyOf=${(row) => row.name} />`
          : none(by === "run" ? "No call in this period has a run id or a session." : "No call started in this period.")
      }
    <//>
  `;
}
