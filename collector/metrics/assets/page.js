// The browser of rollouts. Their text enters the page only through textContent and Option.
"use strict";

const PAGE = 20;
const SEARCHED = ["context", "prompt", "reasoning", "reply", "extracted", "expected"];
const byId = (id) => document.getElementById(id);
const rollouts = JSON.parse(byId("data").textContent);
let matches = [];

for (const row of rollouts) {
  row.label = ["scored", "truncated"].includes(row.outcome) ? row.kind : row.outcome;
  row.searched = SEARCHED.map((name) => row[name]).join("\n").toLowerCase();
}

function facts(row) {
  return [
    row.level !== null && `level ${row.level}`,
    `prompt ${row.index}`,
    `repeat ${row.repeat}`,
    `reward ${row.reward === null ? "null" : Number(row.reward.toFixed(3))}`,
    row.tokens && `${row.tokens.toLocaleString("en")} tokens`,
  ].filter(Boolean).join(" · ");
}

// Prose wraps. A line without words is a grid's row, which scrolls instead so that columns line up.
function fill(slot, text) {
  for (const line of text.split(/(?<=\n)/)) {
    const span = slot.appendChild(document.createElement("span"));
    span.textContent = line;
    if (!/\p{L}{3}/u.test(line)) span.className = "row";
  }
}

function card(row) {
  const node = byId("card").content.cloneNode(true);
  const values = { ...row, facts: facts(row) };
  for (const slot of node.querySelectorAll("[data-show]")) {
    const text = values[slot.dataset.show];
    if (text) fill(slot, text);
    else slot.closest("details")?.remove();
  }
  const badge = node.querySelector(".badge");
  badge.textContent = row.label;
  badge.classList.add(row.kind);
  if (!row.extracted) node.querySelector(".reply")?.setAttribute("open", "");
  return node;
}

function showMore() {
  const list = byId("list");
  const shown = list.childElementCount;
  list.append(...matches.slice(shown, shown + PAGE).map(card));
  byId("more").hidden = list.childElementCount === matches.length;
}

function filter() {
  const [task, outcome, words] = ["task", "outcome", "search"].map((id) => byId(id).value);
  matches = rollouts.filter(
    (row) =>
      (!task || row.task === task) &&
      (!outcome || row.kind === outcome || row.label === outcome) &&
      row.searched.includes(words.toLowerCase()),
  );
  byId("count").textContent = `${matches.length} of ${rollouts.length}`;
  byId("list").replaceChildren();
  showMore();
}

function offer(id, names) {
  for (const name of [...new Set(names)].sort()) byId(id).add(new Option(name, name));
}

offer("task", rollouts.map((row) => row.task));
offer("outcome", rollouts.flatMap((row) => [row.kind, row.label]));
document.querySelector(".filters").addEventListener("input", filter);
byId("more").addEventListener("click", showMore);
filter();
