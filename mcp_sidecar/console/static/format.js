// Numbers and times as people read them. Times are local.

const NONE = "–";
const whole = new Intl.NumberFormat("en");
const short = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const abbreviated = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const timeOfDay = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const dayOfYear = new Intl.DateTimeFormat("en-GB", { day: "numeric", month: "short" });
const fullDate = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium" });
const zone = new Intl.DateTimeFormat("en", { timeZoneName: "longOffset" });

export const compact = (n) => (n == null ? NONE : abbreviated.format(n));
export const number = (n) => (n == null ? NONE : whole.format(n));
export const counted = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
export const capital = (text) => text[0].toUpperCase() + text.slice(1);
export const shortened = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);
export const words = (name) => name.replaceAll("_", " ");
export const sum = (numbers) => numbers.reduce((total, n) => total + n, 0);

/** A few failures among many calls must not read as none, nor a few successes as all. */
export function percent(share) {
  if (share == null) return NONE;
  if (share > 0 && share < 0.001) return "<0.1%";
  if (share > 0.999 && share < 1) return ">99.9%";
  return `${short.format(+(share * 100).toFixed(1))}%`;
}

function scaled(value, units) {
  if (value == null) return NONE;
  const [size, unit] = units.findLast(([size]) => value >= size) ?? units[0];
  return `${short.format(+(value / size).toFixed(2))} ${unit}`;
}

export const duration = (ms) =>
  scaled(ms, [
    [1, "ms"],
    [1e3, "s"],
    [6e4, "min"],
    [3.6e6, "h"],
    [8.64e7, "d"],
  ]);

/** A time that has passed, in whole units. */
export function age(ms) {
  const size = [8.64e7, 3.6e6, 6e4].find((each) => ms >= 2 * each) ?? 1000;
  const rounded = Math.max(1, Math.round(ms / size));
  return size === 1000 ? `${rounded} s` : duration(rounded * size);
}

export const bytes = (n) =>
  scaled(n, [
    [1, "B"],
    [1e3, "kB"],
    [1e6, "MB"],
    [1e9, "GB"],
  ]);

export const day = (time) => dayOfYear.format(new Date(time));
export const clock = (time) => timeOfDay.format(new Date(time));
export const moment = (time) => (day(time) === day(Date.now()) ? clock(time) : `${day(time)} ${clock(time)}`);

/** Such as `4 Jan 2027, 09:15:00 – 09:30:00`. */
export function periodText(since, until) {
  const date = (time) => fullDate.format(new Date(time));
  const end = date(since) === date(until) ? clock(until) : `${date(until)}, ${clock(until)}`;
  return `${date(since)}, ${clock(since)} – ${end}`;
}

export const momentText = (time) => `${fullDate.format(new Date(time))}, ${clock(time)}`;

/** Such as `UTC+01:00`. */
export function zoneText(time) {
  const { value } = zone.formatToParts(new Date(time)).find((part) => part.type === "timeZoneName");
  return value.replace("GMT", "UTC").replace("+00:00", "");
}

/** Milliseconds since the epoch, with the microseconds that Date drops. */
export const instant = (time) => Date.parse(time) + Number(`0.${time.match(/\.\d{3}(\d+)/)?.[1] ?? 0}`);
