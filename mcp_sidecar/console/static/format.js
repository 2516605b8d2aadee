// Numbers and times as people read them. Times are local.

const NONE = "–";
const whole = new Intl.NumberFormat("en");
const short = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const timeOfDay = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const dayOfYear = new Intl.DateTimeFormat("en-GB", { day: "numeric", month: "short" });

export const number = (n) => (n == null ? NONE : whole.format(n));
export const counted = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
export const percent = (share) => (share == null ? NONE : `${short.format(+(share * 100).toFixed(1))}%`);
export const words = (name) => name.replaceAll("_", " ");
export const sum = (numbers) => numbers.reduce((total, n) => total + n, 0);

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

/** Milliseconds since the epoch, with the microseconds that Date drops. */
export const instant = (time) => Date.parse(time) + Number(`0.${time.match(/\.\d{3}(\d+)/)?.[1] ?? 0}`);
