"use strict";
const { summary, runs } = JSON.parse(document.getElementById("data").textContent);
const VERDICTS = ["error", "diverged", "unmet", "accepted", "same"];
const CODE_ROWS = ["old", "modern", "first", "again", "trace", "output", "events", "model", "diff"];
const SIGNS = { agrees: "= agrees", differs: "≠ differs" };
const FILTERS = ["verdict", "cause", "q"];
// Drawing only so many at a time keeps a large report quick.
const BATCH = 200;
const OPEN_AT_START = 3;
// A longer list of lines that no run reached would push the runs off the first screen.
const OPEN_UNREACHED = 8;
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

// Each folded stretch of a value is a button, and pressing it puts the text in its place.
function fold(label, folded) {
  const button = element("button", "fold", label);
  button.title = `Show ${number(folded.length)} more characters`;
  button.setAttribute("aria-label", button.title);
  button.folded = folded;
  button.addEventListener("click", () => unfold(button).focus());
  return button;
}

function unfold(button) {
  const text = element("span", "", button.folded);
  text.tabIndex = -1;
  button.replaceWith(text);
  return text;
}

function spans(line) {
  return line.map(([text, mark, folded]) => {
    if (folded) return fold(text, folded);
    return mark === "differs" ? element("mark", "", text) : element("span", mark, text);
  });
}

// A path may wrap after each of its folders.
function wrappable(text) {
  return text.split(/(?<=\/)/).flatMap((part) => [part, element("wbr", "")]);
}

function facts(rows) {
  return element("dl", "", ...rows.flatMap(([label, line, isCommand]) => {
    const content = isCommand
      ? element("dd", "code command", ...wrappable(wholeText(line)))
      : element("dd", CODE_ROWS.includes(label) ? "code" : "", ...spans(line));
    return [element("dt", "", label), content];
  }));
}

function table(run) {
  const sides = [`old ${run.sdk[0]}`, `modern ${run.sdk[1]}`];
  const body = run.rows.map(([label, agreement, old, modern, reason]) => {
    const sign = element("small", "", SIGNS[agreement] ?? `○ ${reason}`);
    const columns = [old, modern].map((lines, side) => {
      const content = (lines ?? [[["the same", "quiet"]]]).map((line) => element("div", "", ...spans(line)));
      const cell = element("td", "", ...content);
      cell.dataset.side = sides[side];
      return cell;
    });
    return element("tr", agreement, element("th", "", label, sign), ...columns);
  });
  const head = element("tr", "", ...["step", ...sides].map((title) => element("th", "", title)));
  return element("table", "", element("thead", "", head), element("tbody", "", ...body));
}

function knockOns(run) {
  if (!run.knockOnCount) return [];
  const count = run.knockOnCount === 1 ? "1 more difference follows" : `${number(run.knockOnCount)} more differences follow`;
  return [element("details", "knock-ons", element("summary", "", `${count} from the above`), ...run.knockOns.map(facts))];
}

function open(run) {
  card(run).open = true;
  if (run.card.childElementCount === 1) {
    const link = element("a", "", "Link to this run");
    link.href = `#${new URLSearchParams({ run: run.title })}`;
    run.card.append(element("div", "body", ...run.blocks.map(facts), ...knockOns(run), table(run), link));
  }
  revealMatches(run);
}

// A word that was searched for may be in a part of the run that is folded away.
function revealMatches(run) {
  const hasMatch = (text) => searchWords().some((word) => text.toLowerCase().includes(word));
  for (const button of run.card.querySelectorAll(".fold")) {
    if (hasMatch(button.folded)) unfold(button);
  }
  const folded = run.card.querySelector(".knock-ons");
  if (folded && hasMatch(folded.textContent)) folded.open = true;
}

function card(run) {
  if (run.card) return run.card;
  const tags = run.causes.flatMap((cause) => [" ", element("span", "tag", cause)]);
  const heading = element("summary", "", element("span", "verdict", run.verdict), " ", ...wrappable(run.title), ...tags);
  if (run.verdict === "accepted") heading.append(element("span", "reason", run.reason));
  run.card = element("details", `run ${run.verdict}`, heading);
  run.card.addEventListener("toggle", () => run.card.open && open(run));
  // This is not done on "toggle", which also comes for the runs that the page opens by itself.
  heading.addEventListener("click", () => {
    if (!run.card.open) remember({ run: run.title });
    else if (state.get("run") === run.title) remember({ run: "" });
  });
  return run.card;
}

function wholeText(line) {
  return line.map(([text, , folded]) => folded || text).join("");
}

function searchable(run) {
  const said = [...run.blocks, ...run.knockOns].flat().map(([, line]) => wholeText(line));
  const steps = run.rows.flatMap(([label, , old, modern]) => [label, ...[...old, ...(modern ?? [])].map(wholeText)]);
  return [run.title, ...said, ...steps].join("\n").toLowerCase();
}

function searchWords() {
  return (state.get("q") ?? "").toLowerCase().split(/\s+/).filter(Boolean);
}

// Whether a run passes the filters, leaving one of them out if that is named.
function fitsBut(leftOut) {
  const [verdict, cause] = FILTERS.map((key) => (key === leftOut ? null : state.get(key)));
  const words = searchWords();
  return (run) => (!verdict || run.verdict === verdict)
    && (!cause || run.causes.includes(cause))
    && words.every((word) => (run.text ??= searchable(run)).includes(word));
}

function chip(key, name, className) {
  const button = element("button", className);
  button.addEventListener("click", () => choose({ [key]: state.get(key) === name ? "" : name }));
  chips.push({ key, name, button });
  return button;
}

function remember(changes) {
  for (const [key, value] of Object.entries(changes)) {
    if (value) state.set(key, value); else state.delete(key);
  }
  history.replaceState(null, "", `#${state}`);
}

function choose(changes) {
  remember({ ...changes, run: "" });
  draw();
  matching.filter((run) => run.card?.open).forEach(open);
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
if (summary.unreached.length) {
  const list = element("details", "", element("summary", "", summary.coverage), facts(summary.unreached));
  list.open = summary.unreached.length <= OPEN_UNREACHED;
  byId("coverage").append(list);
} else {
  byId("coverage").textContent = summary.coverage;
}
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
