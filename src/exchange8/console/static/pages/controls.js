// The kill switch, and the controls in force, each with its undo.

import { may, path, send, session } from "../frame/api.js";
import { ask } from "../frame/dialog.js";
import { h } from "../frame/dom.js";
import { badge, count, time, words } from "../frame/format.js";
import { shortcut } from "../frame/keys.js";
import { panel } from "../frame/parts.js";
import { plainTable } from "../frame/table.js";

const CONTROL = "/v1/admin/controls/{kind}/{scope}";
const NAMES = { kill: "kill switch", halt: "halt", self_help: "self-help", breaker: "breaker" };
const LEVELS = [
  ["environment", "Everything"],
  ["venue", "One venue"],
  ["symbol", "One symbol"],
  ["account", "One account"],
];

function scopeOf({ level, name }) {
  return level === "environment"
    ? level
    : `${level}:${level === "account" ? name : name.toUpperCase()}`;
}

/** A name beside "Everything" would look like a narrower stop than it is. */
function onlyAskForANameIfNeeded({ target }) {
  const { name } = target.form.elements;
  name.disabled = target.value === "environment";
  if (name.disabled) name.value = "";
}

function kill() {
  ask({
    title: `Stop trading in ${session.environment}?`,
    text: "New orders are refused and live ones are cancelled, until the switch is lifted. Lifting it does not bring them back.",
    fields: [
      { name: "level", label: "Stop", options: LEVELS, onchange: onlyAskForANameIfNeeded },
      { name: "name", label: "Which", required: true, disabled: true },
      { name: "reason", label: "Reason", placeholder: "optional", maxlength: 1000 },
    ],
    confirm: "Stop trading",
    danger: true,
    run: (given) =>
      send("PUT", path`/v1/admin/controls/kill/${scopeOf(given)}`, {
        reason: given.reason || undefined,
      }),
    done: ({ orders }) =>
      `The kill switch is on. It covers ${count(orders, "live order")}, and any that are queued.`,
  });
}

function lift({ kind, scope, actor, source, reason }) {
  ask({
    title: `Lift the ${NAMES[kind]} for ${scope}?`,
    text: `It was set by ${actor || source}: ${reason}`,
    confirm: "Lift",
    run: () => send("DELETE", path`/v1/admin/controls/${kind}/${scope}`),
    done: `The ${NAMES[kind]} is off for ${scope}.`,
  });
}

export function addKillKey() {
  if (may(`PUT ${CONTROL}`)) shortcut("K", "The kill switch, which asks first", kill);
}

export function controlsPanel(controls) {
  const columns = [
    { title: "Control", cell: (c) => badge(words(c.kind), c.kind === "kill" ? "bad" : "warn") },
    { title: "Scope", cell: (c) => c.scope },
    { title: "Since", cell: (c) => `${time(c.since)}${c.until ? ` to ${time(c.until)}` : ""}` },
    { title: "By", cell: (c) => c.actor || c.source },
    { title: "Reason", cell: (c) => c.reason, class: "wide" },
    may(`DELETE ${CONTROL}`) && { cell: (c) => h("button", { onclick: () => lift(c) }, "Lift") },
  ];
  const keyed = (c) => ({ key: `${c.kind} ${c.scope} ${c.source}` });
  return panel(
    "Controls",
    {
      tools: may(`PUT ${CONTROL}`) && h("button.danger", { onclick: kill }, "Kill switch"),
      class: "controls",
    },
    controls.length
      ? plainTable("Controls", columns, controls, keyed)
      : h("p.empty", "No kill switch, halt, self-help or breaker is in force."),
  );
}
