"use strict";
const { summary, runs } = JSON.parse(document.getElementById("data").textContent);
const VERDICTS = ["error", "diverged", "unmet", "accepted", "same"];
const CODE_ROWS = ["old", "modern", "first", "again", "trace", "output", "events", "model"];
const FILTERS = ["verdict", "cause", "q"];
// Drawing only so many at a time keeps a large report quick.
const BATCH = 200;
const OPEN_AT_START = 3;
const byId = (id) => document.getElementById(id);
const number = (n) => n.toLocaleString("en");
const chips = [];
let state, matching, drawn;

// Strings become text nodes, so nothing from a run is ever parsed as HTML.
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

function spans(line) {
  return line.map(([text, mark]) =>
    mark === "differs" ? element("mark", "", text) : element("span", mark, text));
}

function facts(rows) {
  return element("dl", "", ...rows.flatMap(([label, line, isCommand]) => {
    const kind = isCommand ? "code command" : CODE_ROWS.includes(label) ? "code" : "";
    return [element("dt", "", label), element("dd", kind, ...spans(line))];
  }));
}

function table(run) {
  const sides = [`old ${run.sdk[0]}`, `modern ${run.sdk[1]}`];
  const body = run.rows.map(([label, differs, ...cells]) => {
    const sign = element("small", "", differs ? "≠ differs" : "= agrees");
    const columns = cells.map((lines, side) => {
      const content = (lines ?? [[["the same", "quiet"]]]).map((line) => element("div", "", ...spans(line)));
      const cell = element("td", "", ...content);
      cell.dataset.side = sides[side];
      return cell;
    });
    return element("tr", differs ? "differs" : "agrees", element("th", "", label, sign), ...columns);
  });
  const head = element("tr", "", ...["step", ...sides].map((title) => element("th", "", title)));
  return element("table", "", element("thead", "", head), element("tbody", "", ...body));
}

function open(run) {
  card(run).open = true;
  if (run.card.childElementCount > 1) return;
  const link = element("a", "", "Link to this run");
  link.href = `#${new URLSearchParams({ run: run.title })}`;
  run.card.append(element("div", "body", ...run.blocks.map(facts), table(run), link));
}

function card(run) {
  if (run.card) return run.card;
  // A path may wrap after each of its folders.
  const title = run.title.split(/(?<=\/)/).flatMap((part) => [part, element("wbr", "")]);
  const tags = run.causes.flatMap((cause) => [" ", element("span", "tag", cause)]);
  const heading = element("summary", "", element("span", "verdict", run.verdict), " ", ...title, ...tags);
  run.card = element("details", run.verdict, heading);
  run.card.addEventListener("toggle", () => run.card.open && open(run));
  return run.card;
}

function searchable(run) {
  const text = (line) => line.map(([part]) => part).join("");
  const said = run.blocks.flat().map(([, line]) => text(line));
  const steps = run.rows.flatMap(([label, , old, modern]) => [label, ...[...old, ...(modern ?? [])].map(text)]);
  return [run.title, ...said, ...steps].join("\n").toLowerCase();
}

// Whether a run passes the filters, leaving one of them out if that is named.
function fitsBut(leftOut) {
  const [verdict, cause, q] = FILTERS.map((key) => (key === leftOut ? null : state.get(key)));
  const query = q?.trim().toLowerCase();
  return (run) => (!verdict || run.verdict === verdict)
    && (!cause || run.causes.includes(cause))
    && (!query || (run.text ??= searchable(run)).includes(query));
}

function chip(key, name, className) {
  const button = element("button", className);
  button.addEventListener("click", () => choose({ [key]: state.get(key) === name ? "" : name }));
  chips.push({ key, name, button });
  return button;
}

function choose(changes) {
  for (const [key, value] of Object.entries({ ...changes, run: "" })) {
    if (value) state.set(key, value); else state.delete(key);
  }
  history.replaceState(null, "", `#${state}`);
  draw();
}

function draw() {
  const candidates = { verdict: runs.filter(fitsBut("verdict")), cause: runs.filter(fitsBut("cause")) };
  for (const { key, name, button } of chips) {
    const has = (run) => (key === "verdict" ? run.verdict === name : run.causes.includes(name));
    button.textContent = `${number(candidates[key].filter(has).length)} ${name}`;
    button.setAttribute("aria-pressed", state.get(key) === name);
  }
  byId("clear").disabled = !FILTERS.some((key) => state.get(key));
  matching = runs.filter(fitsBut());
  drawn = 0;
  byId("runs").replaceChildren();
  drawMore();
}

function drawMore() {
  byId("runs").append(...matching.slice(drawn, drawn += BATCH).map(card));
  const left = Math.max(matching.length - drawn, 0);
  const limit = left ? `; the first ${number(drawn)} are listed` : "";
  byId("shown").textContent = `${number(matching.length)} of ${number(runs.length)} runs${limit}`;
  byId("more").hidden = !left;
  byId("more").textContent = `List ${number(Math.min(left, BATCH))} more, of ${number(left)}`;
}

function follow() {
  state = new URLSearchParams(location.hash.slice(1));
  byId("search").value = state.get("q") ?? "";
  draw();
  const linked = runs.find((run) => run.title === state.get("run"));
  if (!linked) return;
  // It may lie beyond the runs that are listed.
  if (!card(linked).isConnected) byId("runs").prepend(linked.card);
  open(linked);
  linked.card.scrollIntoView();
  linked.card.firstChild.focus();
}

document.title = `plandiff: ${summary.headline}`;
byId("headline").textContent = summary.headline;
byId("headline").className = summary.passed ? "agrees" : "differs";
byId("totals").textContent = summary.totals;
byId("notes").append(facts(summary.notes));
for (const [name, meaning] of summary.causes) {
  byId("causes").append(element("li", "", chip("cause", name, ""), " ", element("span", "", meaning)));
}
for (const verdict of VERDICTS.filter((name) => runs.some((run) => run.verdict === name))) {
  byId("verdicts").append(chip("verdict", verdict, verdict));
}
if (runs.some((run) => run.causes.includes("unseen"))) byId("verdicts").append(chip("cause", "unseen", ""));
byId("search").addEventListener("input", (event) => choose({ q: event.target.value }));
byId("clear").addEventListener("click", () => {
  byId("search").value = "";
  byId("search").focus();
  choose(Object.fromEntries(FILTERS.map((key) => [key, ""])));
});
byId("more").addEventListener("click", () => {
  const next = matching[drawn];
  drawMore();
  next.card.firstChild.focus();
});
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== byId("search")) {
    event.preventDefault();
    byId("search").focus();
  }
});
addEventListener("hashchange", follow);
follow();
if (!state.has("run")) {
  matching.slice(0, OPEN_AT_START).filter((run) => !["same", "accepted"].includes(run.verdict)).forEach(open);
}
