// One account: its balances and holds, portfolio, postings and statements.
//
// Only the balances and the portfolio are polled. The rest is read again when the balances change.

import { download, get, now, path } from "../frame/api.js";
import { toast } from "../frame/dialog.js";
import { h, own, render } from "../frame/dom.js";
import { average, badge, duration, number, ofShard, sentence } from "../frame/format.js";
import { side, time, words } from "../frame/format.js";
import { live } from "../frame/live.js";
import { facts, panel } from "../frame/parts.js";
import { pagedTable, table } from "../frame/table.js";
import { action, amount, named, order, orderLink, refusal, text, when } from "./office.js";
import { sparing } from "./sparing.js";

export const KEEP_MS = 300_000;
const ONE = "/v1/accounts/{account}";

const isZero = (decimal) => !/[1-9]/.test(decimal);
const unlessZero = (title, name) => amount(title, (row) => (isZero(row[name]) ? "" : row[name]));

function gain(decimal) {
  const tone = isZero(decimal) ? "muted" : decimal.startsWith("-") ? "bad" : "good";
  return h("span", { class: tone }, number(decimal));
}

function markedBy({ mark_source, mark_age_ms }) {
  if (mark_source === "quote") return `quote, ${duration(mark_age_ms)} old`;
  return h("span.warn", mark_source ? "the last close" : "no mark");
}

const BALANCES = [
  text("Asset", "asset"),
  amount("Total", "total"),
  unlessZero("Held", "held"),
  amount("Available", "available"),
  amount("Settled", "settled"),
];
const HOLDS = [
  order("Order", "order_id"),
  text("Side", (o) => side(o.side)),
  text("Symbol", "symbol"),
  amount("Leaves", "leaves"),
  amount("Limit", "limit_price"),
  unlessZero("Cash held", "held_cash"),
  unlessZero("Stock held", "held_stock"),
];
const POSITIONS = [
  text("Symbol", (p) => [p.symbol, !p.cost_known && h("span.warn", " cost not all known")]),
  amount("Shares", "quantity"),
  text("Average cost", (p) => average(p.average_cost), "number"),
  amount("Cost", "cost"),
  amount("Mark", "mark"),
  text("Marked by", markedBy),
  text("Unrealized", (p) => gain(p.unrealized ?? ""), "number"),
  text("Realized", (p) => gain(p.realized), "number"),
  amount("Charges", "charges"),
  amount("Income", "income"),
];
const POSTINGS = [
  text("Set", (set) => ofShard(set.set_id, set.shard), "number"),
  when("Posted", "posted_at"),
  named("Kind", "kind"),
  text("For", ({ subject: id }) => (id?.startsWith("X8_") ? orderLink(id) : id), "mono wide"),
  text("Book", "book"),
  text("Asset", "asset"),
  amount("Amount", "amount"),
];

/** A row for each line, and the set's own fields on its first. */
const linesOf = ({ lines, ...set }) =>
  lines.map((line, n) => ({ ...(n ? {} : set), ...line, key: `${set.set_id} ${n}` }));

function setting(value) {
  if (Array.isArray(value)) return value.join(", ") || "none";
  if (typeof value !== "object") return `${value}`;
  return Object.entries(value).map((pair) => pair.map(words).join(" ")).join(", ");
}

function about(account) {
  const settings = Object.entries(account.settings).filter(([, value]) => value !== null);
  return facts({
    State: badge(account.state),
    Because: account.reason,
    Type: `${account.currency} ${account.type}`,
    "Broker shard": account.shard || null,
    Opened: time(account.opened_at),
    Version: account.version,
    ...Object.fromEntries(settings.map(([name, value]) => [sentence(words(name)), setting(value)])),
  });
}

function holds(name, stamp) {
  const read = sparing({ keepMs: KEEP_MS });
  const list = pagedTable({
    label: "Holds",
    columns: HOLDS,
    key: (o) => o.order_id,
    empty: "No order holds anything.",
    load: (page) => read("/v1/orders", { account: name, live: true, ...page }, stamp()),
  });
  const tools = h("span.muted", "By order. A short position also holds cash");
  return { ...list, panel: panel("Holds", { tools }, list.element) };
}

function portfolio(name) {
  const tools = own(h("div.tools"));
  const empty = "There are no positions.";
  const list = table({ label: "Portfolio", columns: POSITIONS, key: (p) => p.symbol, empty });
  const view = live({
    load: () => get(path`/v1/accounts/${name}/portfolio`),
    draw({ positions, source, as_of }) {
      list.show(positions);
      render(
        tools,
        h("span.muted", `As of ${time(as_of.time)}, from the ${source}`),
        badge(as_of.state, as_of.state === "current" ? "good" : "warn"),
      );
    },
    refused: (problem) => list.show([], sentence(problem.message)),
    everyMs: 3000,
  });
  return { ...view, panel: panel("Portfolio", { tools, class: "portfolio" }, list.element) };
}

function postings(name, stamp) {
  const read = sparing();
  const list = pagedTable({
    label: "Postings",
    columns: POSTINGS,
    key: (line) => line.key,
    empty: "Nothing has been posted.",
    pageRows: 25,
    async load(page) {
      const sets = await read(path`/v1/accounts/${name}/postings`, page, stamp());
      return { ...sets, items: sets.items.flatMap(linesOf) };
    },
  });
  return { ...list, panel: panel("Postings", {}, list.element) };
}

function statements(name) {
  const where = path`/v1/accounts/${name}`;
  const read = sparing({ keepMs: KEEP_MS });

  function saver({ document }, format) {
    const failed = (problem) => toast(sentence(problem.message), "bad");
    const onclick = () => download(where + path`/documents/${document}`, { format }).catch(failed);
    const label = format.toUpperCase();
    return h("button.quiet", { onclick, "aria-label": `${document} as ${label}` }, label);
  }

  const list = pagedTable({
    label: "Statements",
    columns: [
      text("Issued for", "issued_for"),
      text("Kind", "kind"),
      text("Document", "document", "mono wide"),
      text("", (it) => [saver(it, "html"), saver(it, "csv")]),
    ],
    key: (it) => it.document,
    empty: "None yet. The end of a day issues them.",
    load: (page) => read(`${where}/documents`, page),
  });
  const today = new Date(now()).toLocaleDateString("sv"); // which writes it as ISO 8601 does
  const day = { type: "date", required: true };
  const tools = action(`GET ${ONE}/statement`, "For a period", {
    title: `A statement of ${name}`,
    text: "It is provisional until the last of its days has ended.",
    fields: [
      { ...day, name: "first_day", label: "First day", value: `${today.slice(0, 8)}01` },
      { ...day, name: "last_day", label: "Last day", value: today },
      { name: "format", label: "Format", options: [["html", "HTML"], ["csv", "CSV"]] },
    ],
    confirm: "Download",
    run: (values) => download(`${where}/statement`, values),
  });
  return { ...list, panel: panel("Statements", { tools }, list.element) };
}

export function showAccount(name, closer) {
  const element = h("div.column");
  const heading = own(h("div.column.account"));
  const readAccount = sparing();
  const balances = table({ label: "Balances", columns: BALANCES, key: (b) => b.asset });
  let [parts, version] = [[], null];

  // Only once the account is known to be there, and to be theirs to read.
  function layOut() {
    const stamp = () => version;
    parts = [holds(name, stamp), portfolio(name), postings(name, stamp), statements(name)];
    const [held, valued, posted, issued] = parts.map((part) => part.panel);
    element.append(
      heading,
      h("div.row.held", panel("Balances", {}, balances.element), held),
      valued,
      h("div.row.records", posted, issued),
    );
  }

  const view = live({
    async load() {
      const latest = await get(path`/v1/accounts/${name}/balances`);
      return [latest, await readAccount(path`/v1/accounts/${name}`, {}, latest.version)];
    },
    draw([latest, account]) {
      const changed = version !== latest.version;
      version = latest.version;
      if (!parts.length) layOut();
      else if (changed) for (const part of parts) part.refresh();
      render(heading, panel(name, { tools: closer() }, about(account)));
      balances.show(latest.balances);
    },
    refused(problem) {
      stop(); // each denial is audited
      element.replaceChildren(panel(name, { tools: closer(), grow: true }, refusal(problem)));
    },
    everyMs: 3000,
  });
  const stop = () => [view, ...parts].forEach((each) => each.stop());
  return { element, stop };
}
