"use strict";
const { summary, runs } = JSON.parse(document.getElementById("data").textContent);
const WORST_FIRST = ["error", "unmet", "diverged", "accepted", "same"];
const OPEN_AT_START = 5;
const MARKS = { first: "first difference", differs: "differs" };
const chosen = { verdict: null, cause: null };
const byId = (id) => document.getElementById(id);

// Strings become text nodes, so nothing from a run is ever parsed as HTML.
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

function line([before, change, after], side) {
  return element("div", "code", before, change && element(side ? "ins" : "del", "", change), after);
}

function facts(pairs) {
  const said = pairs.filter(([, value]) => value);
  return element("dl", "", ...said.flatMap(([k, v]) => [element("dt", "", k), element("dd", "", v)]));
}

function lanes(run) {
  const titles = ["Step", `Old ${run.sdk[0]}`, `Modern ${run.sdk[1]}`];
  const body = element("tbody", "");
  for (const row of run.rows) {
    const label = element("th", "", row.label, row.mark && element("small", "", MARKS[row.mark]));
    const cells = row.sides.map((lines, side) =>
      lines.length
        ? element("td", "", ...lines.map((parts) => line(parts, side)))
        : element("td", "quiet", "not run"));
    body.append(element("tr", row.mark, label, ...cells));
  }
  const head = element("tr", "", ...titles.map((title) => element("th", "", title)));
  return element("table", "", element("thead", "", head), body);
}

function fill(run) {
  if (run.card.childElementCount > 1) return;
  const differences = run.differences.map((d) => facts([
    ["At", d.place], ["Old", line(d.sides[0], 0)], ["Modern", line(d.sides[1], 1)],
    ["Why", d.why], ["Fix", d.fix],
  ]));
  const command = element("p", "code quiet", run.command);
  run.card.append(element("div", "body", lanes(run), ...differences, facts(run.remarks), command));
}

function card(run) {
  const heading = element("summary", "",
    element("span", "verdict", run.verdict),
    element("span", "quiet", `${run.case} › `), run.name,
    element("span", "tags", run.causes.join(", ")));
  run.card = element("details", run.verdict, heading);
  // A run's steps are drawn only when it is opened, which keeps a large report quick.
  run.card.addEventListener("toggle", () => fill(run));
  return run.card;
}

function words(value) {
  if (typeof value === "string") return value;
  const isLine = Array.isArray(value) && value.length === 3 && value.every((v) => typeof v === "string");
  return Object.values(value).map(words).join(isLine ? "" : "\n");
}

function filter() {
  const query = byId("search").value.trim().toLowerCase();
  let shown = 0;
  for (const run of runs) {
    if (query) run.text ??= words([run.case, run.name, run.remarks, run.differences, run.rows]).toLowerCase();
    const fits = (!chosen.verdict || run.verdict === chosen.verdict)
      && (!chosen.cause || run.causes.includes(chosen.cause))
      && (!query || run.text.includes(query));
    run.card.hidden = !fits;
    shown += fits;
  }
  byId("shown").textContent = `Showing ${shown} of ${runs.length}`;
}

function chips(group, key, names) {
  const counts = new Map();
  for (const name of names) counts.set(name, (counts.get(name) ?? 0) + 1);
  for (const [name, count] of counts) {
    const button = element("button", key === "verdict" ? name : "", `${count} ${name}`);
    button.setAttribute("aria-pressed", false);
    button.addEventListener("click", () => {
      chosen[key] = chosen[key] === name ? null : name;
      for (const other of group.children) other.setAttribute("aria-pressed", false);
      button.setAttribute("aria-pressed", chosen[key] === name);
      filter();
    });
    group.append(button);
  }
}

runs.sort((a, b) => WORST_FIRST.indexOf(a.verdict) - WORST_FIRST.indexOf(b.verdict));
byId("totals").textContent = summary.totals;
byId("totals").className = summary.passed ? "same" : "diverged";
byId("versions").textContent = summary.versions;
byId("notes").append(facts([
  ...summary.notes.map((note) => ["Note", note]),
  ["Settings", summary.settings.join("\n")],
]));
chips(byId("verdicts"), "verdict", runs.map((run) => run.verdict));
chips(byId("causes"), "cause", runs.flatMap((run) => run.causes));
for (const run of runs) byId("runs").append(card(run));
for (const run of runs.slice(0, OPEN_AT_START).filter((run) => run.verdict !== "same")) {
  fill(run);
  run.card.open = true;
}
byId("search").addEventListener("input", filter);
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== byId("search")) {
    event.preventDefault();
    byId("search").focus();
  }
});
filter();
