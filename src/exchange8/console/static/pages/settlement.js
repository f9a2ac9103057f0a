// Settlement: from obligations, through instructions, to the providers' evidence.

import { get, may, path, session } from "../frame/api.js";
import { h, own, render } from "../frame/dom.js";
import { filters } from "../frame/filters.js";
import { badge, number, ofShard, time } from "../frame/format.js";
import { live } from "../frame/live.js";
import { facts, panel } from "../frame/parts.js";
import { pagedTable, table } from "../frame/table.js";
import { amount, markIn, nothing, opener, order, refusal, section, text, when } from "./office.js";

const BASE = "/v1/clearing";
const EVERY_MS = 5000; // as often as the providers are asked, by default
const TONES = {
  intended: "busy",
  sending: "busy",
  pending: "busy",
  partly_settled: "warn",
  failed: "bad",
  settled: "good",
  returned: "warn",
};

const status = (name) => badge(name, TONES[name]);
const cash = (title, name) => amount(title, (row) => `${row[name]} ${row.currency}`);

const PROVIDERS = [
  text("Provider", "provider"),
  text("Last round", (p) => (p.trouble ? badge("trouble", "bad") : badge("no trouble", "good"))),
  text("At", (p) => [h("code", p.address), p.trouble && h("p.bad", p.trouble)], "wrap"),
];
const DAYS = [
  text("Date", "date"),
  text("Step", ({ step }) => badge(step, step === "closed" ? "good" : "busy")),
  when("Cut-off", "cutoff"),
  text("Manifest", "manifest"),
  text("Run by", "actor", "wide"),
];
const INSTRUCTIONS = [
  text("Instruction", "instruction", "mono"),
  text("State", (it) => status(it.state)),
  text("With", "counterparty", "short"),
  text("Symbol", "symbol"),
  text("Due", "settle_on"),
  amount("Shares", "quantity"),
  amount("Settled", "settled_quantity"),
  cash("Cash", "amount"),
  amount("Settled", "settled_amount"),
];
const NETTINGS = [
  text("To become", "instruction", "mono"),
  text("With", "counterparty"),
  text("Symbol", "symbol"),
  text("Value date", "value_date"),
  amount("Obligations", "obligations"),
  amount("Shares", "quantity"),
  cash("Cash", "amount"),
];
const OBLIGATIONS = [
  order("Route", "route_id"),
  amount("Trade", "trade_seq"),
  amount("Version", "version"),
  text("Symbol", "symbol"),
  text("Traded", "trade_date"),
  text("Value date", "value_date"),
  text("Instruction", "instruction", "mono"),
  amount("Shares", "shares"),
  cash("Cash", "cash"),
];
const REQUESTS = [
  text("Request", "request_id", "mono"),
  text("For", "settle_on"),
  amount("Shares", "quantity"),
  cash("Cash", "amount"),
];
const EVIDENCE = [
  text("Heard", (e) => [h("p", time(e.heard_at)), h("p.mono.muted", e.request_id)]),
  text("Word", (e) => [h("p", status(e.status)), h("p.muted", e.date)]),
  amount("Shares", "quantity"),
  amount("Cash", "amount"),
  text("Source", (e) => [h("p", e.source), h("p.mono.muted", e.reference)], "wrap"),
];

function showInstruction(name, closer) {
  const element = h("div.column");
  const show = (...body) => render(element, panel(name, { tools: closer(), grow: true }, body));
  const view = live({
    load: () => get(path`/v1/clearing/instructions/${name}`),
    draw: (it) =>
      show(
        facts({
          State: status(it.state),
          Provider: it.provider,
          With: it.counterparty,
          Symbol: it.symbol,
          "Value date": it.value_date,
          Obligations: number(it.obligations || null),
          Withdrawal: ofShard(it.withdrawal_id, it.withdrawal_shard),
        }),
        section("Requests", REQUESTS, it.requests),
        section("Evidence", EVIDENCE, it.evidence.toReversed()) ||
          nothing(it.request_id ? "The provider has yet to answer." : "It nets to nothing."),
      ),
    refused: (problem) => show(refusal(problem)),
    everyMs: EVERY_MS,
  });
  return { element, stop: view.stop };
}

function providers() {
  if (!may("GET /v1/admin/status")) return null;
  const list = table({ label: "Providers", columns: PROVIDERS, key: (p) => p.provider });
  const draw = (answer) => list.show(answer.providers);
  live({ load: () => get("/v1/admin/status"), draw, everyMs: EVERY_MS });
  return panel("Providers", {}, list.element);
}

function days() {
  const list = pagedTable({
    label: "Days",
    columns: DAYS,
    key: (day) => day.date,
    empty: "No day has been ended yet.",
    load: (page) => get(`${BASE}/days`, page),
    everyMs: EVERY_MS,
  });
  return panel("Days", {}, list.element);
}

function instructions() {
  const options = [["", "any"], ["open", "unfinished"], ...Object.keys(TONES)];
  const wanted = filters([{ name: "state", label: "State", options }], () => list.restart());
  const list = pagedTable({
    label: "Instructions",
    columns: INSTRUCTIONS,
    key: (it) => it.instruction,
    empty: () =>
      wanted.values().state ? "No instructions match." : "None yet. The end of a day makes them.",
    load(page) {
      const { state } = wanted.values();
      const which = state === "open" ? { open: true } : { state };
      return get(`${BASE}/instructions`, { ...which, ...page });
    },
    onOpen: (it) => detail.open(it.instruction),
    everyMs: EVERY_MS,
  });
  const detail = opener("instruction", showInstruction, markIn(list));
  const all = panel("Instructions", { tools: wanted.element, class: "instructions" }, list.element);
  return [all, detail.element];
}

/** Those that have yet to be instructed, as they net; or every version of one order's. */
function obligations() {
  const field = { name: "order_id", label: "Order" };
  const wanted = filters([field], () => list.restart());
  const title = own(h("span"));
  let ofAnOrder = false; // as the rows on show are, which the filter may be ahead of
  const list = pagedTable({
    label: "Obligations",
    columns: () => (ofAnOrder ? OBLIGATIONS : NETTINGS),
    key: (it) => [it.instruction, it.route_id, it.trade_seq, it.version].join(),
    empty: () => (ofAnOrder ? "That order has made none." : "None are waiting to be instructed."),
    load: (page) =>
      get(`${BASE}/${wanted.values().order_id ? "obligations" : "nettings"}`, {
        ...wanted.values(),
        ...page,
      }),
    onShow() {
      ofAnOrder = !!wanted.values().order_id;
      render(title, ofAnOrder ? "Obligations of one order" : "Obligations yet to be instructed");
    },
    everyMs: EVERY_MS,
  });
  return panel(title, { tools: wanted.element, class: "obligations" }, list.element);
}

export default function settlement(main) {
  if (!session.clearing) {
    return render(main, nothing("This environment does no clearing. See clearing.enabled."));
  }
  const [all, detail] = instructions();
  render(
    main,
    h("div.row.standing", providers(), days()),
    h("div.row.grow", h("div.column", all, obligations()), detail),
  );
}
