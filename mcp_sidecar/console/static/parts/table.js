// A table whose rows keep their elements from one refresh to the next.

import { number } from "../format.js";
import { html, useState } from "../ui.js";

const FIRST_ROWS = 200;

/**
 * A column has a `heading` and a `cell`, and may have `classes` and a `hint`. To be sortable it has `sortBy`, which
 * gives a row's number, or `onSort` and `isSorted` if the server sorts.
 * A click anywhere in a row follows its first link.
 */
export function Table({ columns, rows, keyOf }) {
  const [sortedBy, setSortedBy] = useState();
  const [limit, setLimit] = useState(FIRST_ROWS);
  const shown = columns.filter(Boolean);
  const sortBy = shown.find((column) => column.heading === sortedBy)?.sortBy;
  const sorted = sortBy ? rows.toSorted((a, b) => (sortBy(b) ?? -1) - (sortBy(a) ?? -1)) : rows;
  const head = ({ heading, classes, sortBy, hint, onSort, isSorted = heading === sortedBy }) => {
    const sort = onSort ?? (sortBy && (() => setSortedBy(isSorted ? undefined : heading)));
    return html`
      <th scope="col" class=${classes} title=${hint} aria-sort=${isSorted ? "descending" : null}>
        ${sort ? html`<button onClick=${sort}>${heading}</button>` : heading}
      </th>
    `;
  };
  const line = (row) => html`
    <tr key=${keyOf(row)} onClick=${followFirstLink}>
      ${shown.map(({ cell, classes }) => html`<td class=${classes}>${cell(row)}</td>`)}
    </tr>
  `;
  return html`
    <div class="scroll">
      <table>
        <thead>
          <tr>
            ${shown.map(head)}
          </tr>
        </thead>
        <tbody data-rows>
          ${sorted.slice(0, limit).map(line)}
        </tbody>
      </table>
    </div>
    ${
      rows.length > limit &&
      html`
        <p class="more">
          <button onClick=${() => setLimit(limit + FIRST_ROWS)}>Show more of ${number(rows.length)}</button>
        </p>
      `
    }
  `;
}

function followFirstLink({ target, currentTarget }) {
  if (!target.closest("a") && !String(getSelection())) currentTarget.querySelector("a")?.click();
}
