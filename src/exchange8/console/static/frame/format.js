// How values are shown. Amounts are decimal strings, and never pass through a float.

import { now } from "./api.js";
import { decimal, units } from "./decimal.js";
import { h } from "./dom.js";

/** "1234567.50" as "1,234,567.50". */
export const number = (amount) =>
  String(amount ?? "").replace(/\d+/, (whole) => whole.replace(/\B(?=(\d{3})+$)/g, ","));

/** An average may have eight places. Four, rounded, line up in a column; the tip has them all. */
export function average(exact) {
  if (!exact) return "";
  const half = units("0.00005");
  const rounded = ((units(exact) + half) / (2n * half)) * 2n * half;
  return h("span", { title: exact }, number(decimal(rounded, 4)));
}

/** What each broker shard numbers for itself: 17 on the first, and 17.2 on shard 2. */
export const ofShard = (id, shard) => (id && shard ? `${id}.${shard}` : id);

export const words = (name) => String(name ?? "").replaceAll("_", " ");
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
export const sentence = (text) => text.replace(/^./, (first) => first.toUpperCase());

const CLOCK = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
const seconds = new Intl.DateTimeFormat("en-CA", CLOCK);
const milliseconds = new Intl.DateTimeFormat("en-CA", { ...CLOCK, fractionalSecondDigits: 3 });
const days = new Intl.DateTimeFormat("en-CA", {
  year: "numeric",
  month: "2-digit",
  day: "2-digit",
});

/** In the browser's zone, with the date unless that is today. */
export function time(moment, { ms = false } = {}) {
  if (!moment) return "";
  const date = new Date(moment);
  const clock = (ms ? milliseconds : seconds).format(date);
  return days.format(date) === days.format(now()) ? clock : `${days.format(date)} ${clock}`;
}

export function duration(ms) {
  const sizes = [
    ["d", 86_400_000],
    ["h", 3_600_000],
    ["min", 60_000],
    ["s", 1000],
  ];
  const [unit, size] = sizes.find(([, each]) => ms >= 2 * each) ?? ["ms", 1];
  return `${ms < 10 ? Number(ms.toFixed(2)) : Math.round(ms / size)} ${unit}`;
}

const TONES = {
  good: "up filled settled resolved active connected confirmed matched serving",
  busy: "working sent pending route_pending queued partial open connecting logging_on starting",
  warn: "cancelling replacing cancel_pending replace_pending probing logging_out held parked stale resending disabled draining",
  bad: "down unknown rejected failed overdue frozen disconnected unreachable",
};
const toneOf = (state) =>
  Object.keys(TONES).find((tone) => TONES[tone].split(" ").includes(state)) ?? "muted";

/** A state, in its colour: good, busy, warn, bad or muted. */
export const badge = (state, tone = toneOf(state)) =>
  h("span.badge", { class: tone }, words(state));
export const side = (name) => h("span", { class: name === "buy" ? "buy" : "sell" }, words(name));
