// Spans and moments as people type them, and the period that a page shows. Times are ms since the epoch.

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;
export const RANGES = ["5m", "15m", "1h", "24h", "7d", "30d"];

const UNITS = { d: DAY, h: HOUR, m: MINUTE, s: SECOND, ms: 1 };
// Events take a moment to reach the store. A live page stays this far behind, so that pausing it changes no figure.
const WRITE_DELAY = SECOND;
const LONGEST = 3650 * DAY;
const TYPED_MOMENT =
  /^(?:(\d{4})-(\d\d)-(\d\d))?[t ]*(?:(\d\d?):(\d\d)(?::(\d\d))?(?:[.,]\d+)?)? ?(z|utc|[+-]\d\d:?\d\d)?$/;

/** `15m` in milliseconds, or undefined. */
export function parseSpan(text) {
  const [, count, unit] = text.match(/^(\d+) ?(ms|s|m|h|d)(?:in)?$/) ?? [];
  const span = count * UNITS[unit];
  return span > 0 && span <= LONGEST ? span : undefined;
}

export function spanText(span) {
  const [unit, size] = Object.entries(UNITS).find(([, each]) => span % each === 0);
  return `${span / size}${unit}`;
}

/**
 * Reads `5m`, `09:30`, `2027-01-31 09:30:15` or an ISO time, as local unless it names a zone.
 * Gives the last millisecond of what was typed, so that `09:30` takes in the calls of that minute.
 * A time without a date is on the day of `shown`, or on the day before if that would be after `now`.
 */
export function parseMoment(typed, now, shown = now) {
  const text = typed.trim().toLowerCase();
  const age = parseSpan(text.replace(/^-| ago$/g, ""));
  if (age) return now - age;
  if (/^\d{13}$/.test(text)) return Number(text);
  const [, year, month, day, hour, minute, second, zone] = text.match(TYPED_MOMENT) ?? [];
  if (!year && !hour) return undefined;
  const offset = zone?.replace(/z|utc/, "Z").replace(/(\d\d):?(\d\d)/, "$1:$2") ?? "";
  const time = `${hour?.padStart(2, "0") ?? 23}:${minute ?? 59}:${second ?? 59}.999`;
  const on = (date) => Date.parse(`${date}T${time}${offset}`) || undefined;
  if (year) return on(`${year}-${month}-${day}`);
  const sameDay = on(localDate(shown));
  return sameDay > now + MINUTE ? on(localDate(shown - DAY)) : sameDay;
}

const localDate = (time) => new Date(time - new Date(time).getTimezoneOffset() * MINUTE).toISOString().slice(0, 10);

/** The period of a page. `name` is the parameter that holds its length, and `fallback` the view's default. */
export function periodOf(params, about, { name = "range", fallback }) {
  const isPaused = "until" in params;
  const until = isPaused ? Number(params.until) : about.now - WRITE_DELAY;
  // A paused link must not depend on what the store holds when it is opened.
  const range = params[name] ?? fallback ?? (isPaused ? "1h" : fittingRange(about));
  const since = range === "all" ? Math.min(about.first_time ?? until, until - MINUTE) : until - parseSpan(range) + 1;
  return { name, range, since: Math.max(0, since), until, isPaused };
}

/** The shortest range that shows the latest traffic, and up to an hour of history. */
function fittingRange({ now, first_time, last_time }) {
  const needed = Math.max(now - (last_time ?? now), Math.min(now - (first_time ?? now), HOUR));
  return RANGES.find((range) => parseSpan(range) >= needed) ?? "all";
}
