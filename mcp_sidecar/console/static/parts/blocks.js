// The small pieces that views are made of.

import { moment, momentText, percent, zoneText } from "../format.js";
import { hrefWith } from "../route.js";
import { html } from "../ui.js";
import { outcomeText, toneOf } from "./vocabulary.js";

export const badge = (text, tone) => html`<span class="badge ${tone}">${text}</span>`;
export const outcomeBadge = (outcome) => badge(outcomeText(outcome), toneOf(outcome));
export const muted = (content) => html`<span class="muted">${content}</span>`;
export const none = (content) => html`<p class="none">${content}</p>`;
export const codes = (names) => html`<span class="codes">${names.map((name) => html`<code>${name}</code>`)}</span>`;

export function when(time) {
  const exact = `${momentText(time)} ${zoneText(time)}`;
  return html`<time datetime=${new Date(time).toISOString()} title=${exact}>${moment(time)}</time>`;
}

export const meter = (share, tone) =>
  html`<span class="meter"><span class=${tone} style=${{ width: `${Math.min(1, share ?? 0) * 100}%` }} /></span>`;
export const share = (value, tone, text = percent(value)) =>
  html`<span class="share">${text}${meter(value, tone)}</span>`;

export const Card = ({ title, aside, kind = "", children }) => html`
  <section class="card ${kind}">
    ${
      title &&
      html`<div class="card-head">
        <h2>${title}</h2>
        ${aside}
      </div>`
    }
    ${children}
  </section>
`;

export const Notice = ({ title, children }) =>
  html`<section class="card notice">
    <h2>${title}</h2>
    ${children}
  </section>`;

/** Links that set one parameter. The first choice is the default. */
export function Choices({ name, label, choices, params }) {
  const chosen = params[name] ?? Object.keys(choices)[0];
  const link = ([value, text]) =>
    html`<a key=${value} href=${hrefWith({ [name]: value })} aria-current=${value === chosen || null}>${text}</a>`;
  return html`<div class="segments" role="group" aria-label=${label}>${Object.entries(choices).map(link)}</div>`;
}

/** With `to`, the figure is a link to what lies behind it. */
export const Stat = ({ label, value, note, to }) => html`
  <div class="stat">
    <dt>${label}</dt>
    <dd>
      <strong>${to ? html`<a class="plain" href=${to}>${value}</a>` : value}</strong>
      ${note ? muted(note) : null}
    </dd>
  </div>
`;

/** Pairs of a label and a value. Those without a value are left out. */
export const facts = (pairs) => html`
  <dl class="facts">
    ${pairs
      .filter(([, value]) => value)
      .map(
        ([label, value]) =>
          html`<dt>${label}</dt>
            <dd>${value}</dd>`,
      )}
  </dl>
`;

/** The page keeps still while the pointer is over anything marked `data-rows`. */
export const items = (rows, otherwise) =>
  rows.length
    ? html`<ul class="items" data-rows>
        ${rows}
      </ul>`
    : none(otherwise);
