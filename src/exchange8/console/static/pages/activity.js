// Rates and latencies, from the differences between samples of the nodes' counters.

import { session } from "../frame/api.js";
import { h, svg } from "../frame/dom.js";
import { duration, number } from "../frame/format.js";
import { plainTable } from "../frame/table.js";

const WINDOW_MS = 300_000;
const LONGEST_STEP_MS = 15_000; // across a longer one nobody was looking, so nothing is drawn
const LABELS = { order: "Answer to", commit: "Commit by", venue: "First answer from" };

// They are kept for the tab, so that a visit to another page does not empty the chart.
const STORE = `activity ${session.environment}`;
let samples = JSON.parse(sessionStorage.getItem(STORE)) ?? [];
addEventListener("pagehide", () => sessionStorage.setItem(STORE, JSON.stringify(samples)));

const counted = ({ timings }, { kind, of }) =>
  timings.find((timing) => timing.kind === kind && timing.of === of)?.counts;

/** A count falls when a node restarts or leaves. */
const hasFallen = (from, to) =>
  to.orders < from.orders ||
  from.timings.some((timing) => (counted(to, timing)?.at(-1) ?? 0) < timing.counts.at(-1));

export function record(activity) {
  const at = Date.parse(activity.time);
  const last = samples.at(-1);
  if (last && (hasFallen(last, activity) || at < last.at)) samples = [];
  samples = [...samples.filter((sample) => sample.at > at - WINDOW_MS), { ...activity, at }];
}

const rate = (from, to, name) => (1000 * (to[name] - from[name])) / (to.at - from.at || 1);
const rounded = (value) => number(value.toFixed(value < 100 ? 1 : 0));

export function rateNow() {
  const last = samples.at(-1);
  const first = samples.find((sample) => sample.at >= last.at - 11_000);
  return first === last ? "–" : rounded(rate(first, last, "orders"));
}

export function rateChart(nowMs) {
  const steps = samples
    .slice(1)
    .map((to, n) => [samples[n], to])
    .filter(([from, to]) => to.at - from.at < LONGEST_STEP_MS);
  const most = Math.max(
    1,
    ...steps.flatMap((step) => [rate(...step, "legs"), rate(...step, "orders")]),
  );
  const power = 10 ** Math.floor(Math.log10(most));
  const top = [1, 2, 5, 10].map((n) => n * power).find((n) => n >= most);
  const x = ({ at }) => (100 * (1 - (nowMs - at) / WINDOW_MS)).toFixed(2);
  const area = (name) =>
    steps
      .map(([a, b]) => `M${x(a)} 100V${100 - (100 * rate(a, b, name)) / top}H${x(b)}V100Z`)
      .join("");
  return h(
    "div.rate-chart",
    h(
      "div.scale.muted",
      [top, top / 2, 0].map((value) => h("span", number(value))),
    ),
    svg(
      "svg",
      {
        viewBox: "0 0 100 100",
        preserveAspectRatio: "none",
        role: "img",
        "aria-label": "Order rate",
      },
      svg("path.grid", { d: "M0 0H100M0 50H100M0 100H100" }),
      svg("path.legs", { d: area("legs") }),
      svg("path.orders", { d: area("orders") }),
    ),
    h(
      "div.legend.muted",
      h("span", "5 min ago"),
      h("span", h("span.badge.busy", "orders"), h("span.badge", "legs"), "while this page is open"),
      h("span", "now"),
    ),
  );
}

/** A histogram knows only the bucket that a quantile is in, so that is all that is claimed. */
function quantile(counts, share, boundsMs) {
  if (!counts.at(-1)) return h("span.muted", "–");
  const bound = boundsMs[counts.findIndex((n) => n >= share * counts.at(-1))];
  return bound ? `≤ ${duration(bound)}` : h("span.bad", `> ${duration(boundsMs.at(-1))}`);
}

export function latencyTable() {
  const [first, last] = [samples[0], samples.at(-1)];
  const rows = last.timings.map(({ kind, of, counts }) => {
    const before = counted(first, { kind, of });
    const recent = counts.map((n, bucket) => n - (before?.[bucket] ?? 0));
    return { name: `${LABELS[kind]} ${of}`, counts, recent };
  });
  const column = (title, span, share) => ({
    title,
    cell: (row) => quantile(row[span], share, last.bounds_ms),
    class: "number",
  });
  const columns = [
    { title: "Since each node started", cell: (row) => row.name, class: "wide" },
    { title: "Count", cell: (row) => number(row.counts.at(-1)), class: "number" },
    column("Median", "counts", 0.5),
    column("99th", "counts", 0.99),
    column(`99th, last ${duration(Math.max(2000, last.at - first.at))}`, "recent", 0.99),
  ];
  if (!rows.length) return h("p.empty", "Nothing has been timed yet.");
  return plainTable("Latency", columns, rows);
}
