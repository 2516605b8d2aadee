// The filters of a page. Each field suggests the values that the period holds.

import { Reading } from "../api.js";
import { capital, counted, words } from "../format.js";
import { toolName } from "../parts/vocabulary.js";
import { CALL_FILTERS, FILTERS, change, hrefWith, pick } from "../route.js";
import { html, useLayoutEffect, useRef, useState } from "../ui.js";

const LABELS = { error_ref: "error group", protocol_version: "revision" };
const labelOf = (name) => LABELS[name] ?? words(name);

export function FilterFields({ params, period, hasSeveralServers, children }) {
  const names = FILTERS.filter((name) => name !== "server" || hasSeveralServers || params.server);
  return html`
    <div class="filters" role="group" aria-label="Filters">
      ${names.map((name) => html`<${Field} key=${name} name=${name} params=${params} period=${period} />`)} ${children}
    </div>
  `;
}

function Field({ name, params, period }) {
  const input = useRef();
  const [values, setValues] = useState([]);
  // The field is written only when the URL's value changes, so a refresh never touches what is being typed.
  useLayoutEffect(() => {
    input.current.value = params[name] ?? "";
  }, [params[name]]);
  const suggest = async () => {
    const scope = { ...pick(params, FILTERS), [name]: "", since: period?.since, until: period?.until };
    // Without suggestions the field still works, and the page reports a sidecar that does not answer.
    setValues(await new Reading().ask("values", { ...scope, field: name }).catch(() => []));
  };
  return html`
    <input
      ref=${input}
      class=${params[name] ? "set" : ""}
      name=${name}
      list="values-${name}"
      placeholder=${capital(name)}
      aria-label="Filter by ${name}"
      autocomplete="off"
      spellcheck=${false}
      onFocus=${suggest}
      onChange=${({ target }) => change({ [name]: target.value.trim() })}
    />
    <datalist id="values-${name}">
      ${values.map(({ value, calls }) => html`<option key=${value} value=${value}>${counted(calls, "call")}</option>`)}
    </datalist>
  `;
}

/** The filters that are set and have no field on the screen, each as a link that removes it. */
export function FilterChips({ params, names }) {
  const chips = Object.entries(pick(params, names)).map(([name, value]) => {
    const text = name === "tool" ? toolName(value) : value;
    return html`
      <a key=${name} class="chip" href=${hrefWith({ [name]: "" })} aria-label="Remove the filter ${labelOf(name)}">
        <span class="muted">${labelOf(name)}</span>
        <bdi>${text}</bdi>
        <span class="muted">×</span>
      </a>
    `;
  });
  return chips.length > 0 && html`<div class="chips">${chips}</div>`;
}

export const clearFiltersHref = () =>
  hrefWith(Object.fromEntries([...FILTERS, ...CALL_FILTERS].map((name) => [name, ""])));
