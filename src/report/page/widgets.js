// Building blocks. Text only ever enters the page as text nodes, so no name can become markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat()) if (child) node.append(child);
  return node;
}

const el = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const faint = (text) => el("span", { class: "faint" }, text);

const count = (n) => n.toLocaleString("en-US");
const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);
const duration = (seconds) => (seconds >= 1 ? `${seconds.toFixed(2)} s` : `${(seconds * 1000).toFixed(2)} ms`);

function bytes(n) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  let unit = 0;
  for (; Math.abs(n) >= 1024 && unit < units.length - 1; unit++) n /= 1024;
  return `${n.toFixed(unit ? 1 : 0)} ${units[unit]}`;
}

// rows: [label, value] or [label, before, after].
function barChart(title, rows, format) {
  const largest = Math.max(1e-9, ...rows.flatMap((row) => row.slice(1)));
  const bar = (value, before) =>
    el("div", { class: before ? "bar before" : "bar", style: `width:${(100 * Math.max(0, value)) / largest}%` });
  const key = (name) => [el("span", { class: `bar ${name}` }), name];
  const cells = rows.flatMap(([label, ...values]) => [
    el("span", { title: label }, label),
    el("div", {}, values.map((value, i) => bar(value, i < values.length - 1))),
    el("span", { class: "number faint" }, values.map(format).join(" → ")),
  ]);
  return el("div", { class: "card" },
    rows[0]?.length === 3 && el("span", { class: "legend" }, key("before"), key("after")),
    el("h3", {}, title),
    rows.length ? el("div", { class: "bars" }, cells) : faint("None."));
}

// Shows the items that match a search, a page at a time: only those are in the DOM.
function pagedList({ items, text, render, container, frame = container, pageSize }) {
  const search = el("input", { type: "search", placeholder: "Search", "aria-label": "Search" });
  const status = faint("");
  const more = el("button", {}, "Show more");
  let haystack;
  let matches = items;

  function showMore(size) {
    const start = container.children.length;
    container.append(...matches.slice(start, start + size).map((item, i) => render(item, start + i)));
    more.hidden = container.children.length === matches.length;
    status.textContent = `${count(container.children.length)} of ${count(matches.length)} shown`;
  }
  more.onclick = () => showMore(10 * pageSize);
  search.oninput = () => {
    haystack ??= items.map((item) => text(item).toLowerCase());
    const words = search.value.toLowerCase().split(/\s+/);
    matches = items.filter((_, i) => words.every((word) => haystack[i].includes(word)));
    container.replaceChildren();
    showMore(pageSize);
  };
  showMore(pageSize);
  return el("div", {}, items.length > 3 && [search, status], frame, more);
}

// columns: [heading, item => text, CSS class].
function table(items, columns, pageSize = 15) {
  const container = el("tbody");
  const head = el("thead", {}, el("tr", {}, columns.map(([heading, , style = ""]) => el("th", { class: style }, heading))));
  return pagedList({
    items, container, pageSize,
    frame: el("div", { class: "scroll" }, el("table", {}, head, container)),
    text: (item) => columns.map(([, cell]) => cell(item)).join(" "),
    render: (item) => el("tr", {}, columns.map(([, cell, style = ""]) => el("td", { class: style }, style.includes("list") ? firstLine(cell(item)) : longText(cell(item))))),
  });
}

// Shows the start of a text, and all of it when it is asked for.
function expandable(start, label, text) {
  const all = el("button", { class: "inline" }, label);
  const short = el("span", {}, `${start} `, all);
  all.onclick = () => short.replaceWith(text);
  return short;
}

function longText(text) {
  const limit = 400;
  return text.length <= limit ? text : expandable(`${text.slice(0, limit)}…`, "Show all", text);
}

function firstLine(text) {
  const [first, ...rest] = text.split("\n");
  return rest.length ? expandable(first, `${count(rest.length)} more`, text) : text;
}

// A card whose body is built when it is first opened.
function foldedCard(summary, body, open) {
  const card = el("details", { class: "card" }, el("summary", {}, summary));
  const build = () => card.children.length === 1 && card.append(el("div", {}, body()));
  card.ontoggle = build;
  if (open) build();
  card.open = open;
  return card;
}
