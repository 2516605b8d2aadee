// The controls that choose a page's period, and the line that states it.

import { capital, moment, momentText, periodText, zoneText } from "../format.js";
import { Choices } from "../parts/blocks.js";
import { change } from "../route.js";
import { RANGES, parseMoment } from "../time.js";
import { html } from "../ui.js";

const LONG_RANGES = ["1h", "24h", "7d", "30d", "all"];

export function PeriodControls({ period, about }) {
  const ranges = period.name === "history" ? LONG_RANGES : RANGES;
  const choices = Object.fromEntries(ranges.map((range) => [range, capital(range)]));
  return html`
    <${Choices} name=${period.name} label="Time range" choices=${choices} params=${{ [period.name]: period.range }} />
    <${TimeField} period=${period} now=${about.now} />
  `;
}

function TimeField({ period, now }) {
  const submit = (event) => {
    event.preventDefault();
    const input = event.target.elements.until;
    const until = parseMoment(input.value, now, period.until);
    if (!(until >= 1e12)) {
      input.setCustomValidity("Type a time such as 09:30, 2027-01-31 09:30 or 5m ago.");
      input.reportValidity();
      return;
    }
    input.value = "";
    change({ until: Math.min(until, now), [period.name]: period.range });
  };
  return html`
    <form class="time-field" onSubmit=${submit}>
      <input
        name="until"
        aria-label="Go to a time"
        placeholder="Go to 09:30 or 5m ago"
        autocomplete="off"
        onInput=${({ target }) => target.setCustomValidity("")}
      />
    </form>
  `;
}

export function PeriodLine({ period, about, hasPeriod }) {
  const text = hasPeriod ? periodText(period.since, period.until) : `As of ${momentText(period.until)}`;
  const server = about.servers.length === 1 && `${about.servers[0]} · `;
  // Retention may have removed the start of a linked period since the link was made.
  const isCut = hasPeriod && period.isPaused && period.since < about.first_time && about.first_time <= period.until;
  const cut = isCut && ` · the record starts at ${moment(about.first_time)}`;
  return html`<p id="period">${server}${text} ${zoneText(period.until)}${cut}</p>`;
}
