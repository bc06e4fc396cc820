"use strict";
// What every page has: its address, keys, the theme, buttons to copy, and tables to sort and filter.
// Users' text only ever becomes text nodes.

const byId = (id) => document.getElementById(id);
const collate = new Intl.Collator(undefined, { numeric: true }).compare;

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

function button(className, onClick, ...children) {
  const node = element("button", className, ...children);
  node.type = "button";
  node.addEventListener("click", onClick);
  return node;
}

function link(className, href, ...children) {
  return Object.assign(element("a", className, ...children), { href });
}

function fill(node, ...children) {
  node.replaceChildren(...element("div", "", ...children).childNodes);
}

const squeeze = (text) => text.replace(/\s{2,}|[^\S ]/g, " ");
const withCommas = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${withCommas(number)} ${noun}${number === 1 ? "" : "s"}`;

// All that the reader has chosen is in the address, after the `#`, and everything is drawn from that.
const route = {
  listeners: [],
  get now() {
    return new URLSearchParams(location.hash.slice(1));
  },
  // The address with these changes. Null removes a key.
  with(changes, from = this.now) {
    for (const [key, value] of Object.entries(changes)) {
      value === null ? from.delete(key) : from.set(key, value);
    }
    return `#${from}`.replace(/^#(cases|overview)=(?=&|$)/, "#$1");
  },
  to(changes) {
    return this.with(changes, new URLSearchParams());
  },
  go(address, { replace = false } = {}) {
    history[replace ? "replaceState" : "pushState"](null, "", address);
    this.draw();
  },
  draw() {
    for (const listener of this.listeners) listener(this.now);
  },
};

// By key, what it does. A handler that returns false leaves the key to the browser.
const keys = {};

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  const isTyping = event.target.matches("input, select, textarea");
  if (isTyping && event.key === "Escape") event.target.blur();
  else if (!isTyping && keys[event.key] && keys[event.key](event) !== false) event.preventDefault();
}

function addCopyButton(code) {
  const text = code.querySelector("pre");
  const copy = button("", async () => {
    try {
      await navigator.clipboard.writeText(text.textContent);
      copy.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(text);
      copy.textContent = "Selected";
    }
    setTimeout(() => (copy.textContent = "Copy"), 1500);
  }, "Copy");
  code.append(copy);
  return code;
}

// A sort is a column's key, after a `-` where it descends.
function readSort(sort) {
  return [sort?.replace(/^-/, ""), sort?.startsWith("-") ? -1 : 1];
}

// Makes a header a button that sets `name` in the address. Returns what shows the current sort.
function sortBy(header, name, key, others = {}) {
  const flip = () => (header.ariaSort === "ascending" ? `-${key}` : key);
  const sort = () => route.go(route.with({ ...others, [name]: flip() }));
  header.replaceChildren(button("", sort, header.textContent));
  return (current, direction) => {
    header.ariaSort = current !== key ? null : direction > 0 ? "ascending" : "descending";
  };
}

// Numbers or texts. What is missing comes last in both directions.
function compareValues(a, b, direction) {
  const missing = (value) => value === undefined || Number.isNaN(value);
  if (missing(a) || missing(b)) return missing(a) - missing(b);
  return direction * (typeof a === "number" ? a - b : collate(a, b));
}

const QUANTITY = /^<?([-+]?)\$?(\d[\d,]*\.?\d*(?:e[-+]?\d+)?)(?:\/([\d,]+))? ?(ms|s|min|%)?(?: to .*| or more)?$/;
const SECONDS = { ms: 0.001, min: 60 };
const NO_VALUE = ["", "-", "n/a", "unknown"];

// The value of a cell like `$1,200`, `309 ms` or `3/5`, or NaN. An interval has that of its low end.
function quantityOf(text) {
  const [, sign = "", digits, whole = "1", unit] = QUANTITY.exec(text) ?? [];
  const read = (number) => parseFloat(number?.replaceAll(",", ""));
  return (read(sign + digits) / read(whole)) * (SECONDS[unit] ?? 1);
}

// What to sort a column's cells by: their values if all have one, or else their texts.
function sortKeys(texts) {
  const hasValues = texts.every((text) => NO_VALUE.includes(text) || QUANTITY.test(text));
  return hasValues ? texts.map(quantityOf) : texts;
}

// Returns what draws the table for an address.
function enhanceTable(frame, number) {
  const table = frame.querySelector("table");
  const [headers, rows] = [[...table.tHead.rows[0].cells], [...table.tBodies[0].rows]];
  if (rows.length < 3) return () => {};
  const [sortKey, filterKey] = [`table${number}.sort`, `table${number}.filter`];
  const marks = headers.filter((header) => header.textContent)
    .map((header) => sortBy(header, sortKey, String(header.cellIndex), { overview: "" }));
  const placeholder = `Filter ${counted(rows.length, "row")}`;
  const filter = Object.assign(element("input"), { type: "search", placeholder });
  filter.ariaLabel = "Filter the table's rows";
  filter.addEventListener("input", () =>
    route.go(route.with({ overview: "", [filterKey]: filter.value || null }), { replace: true }));
  if (rows.length >= 30) frame.before(filter);
  let sorted = null;
  return (now) => {
    filter.value = now.get(filterKey) ?? "";
    const wanted = filter.value.trim().toLowerCase();
    for (const row of rows) row.hidden = !row.textContent.toLowerCase().includes(wanted);
    if (sorted === now.get(sortKey)) return;
    const [column, direction] = readSort((sorted = now.get(sortKey)));
    const values = sortKeys(rows.map((row) => row.cells[column]?.textContent.trim() ?? ""));
    const keyed = rows.map((row, at) => [values[at], row]);
    keyed.sort((a, b) => compareValues(a[0], b[0], direction));
    table.tBodies[0].append(...keyed.map((pair) => pair[1]));
    for (const mark of marks) mark(column, direction);
  };
}

const THEME_KEY = "goldgate.theme";

// A browser may forbid storage. The theme then lasts only as long as the page.
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

function offerTheme() {
  const toggle = byId("theme");
  const system = matchMedia("(prefers-color-scheme: dark)");
  let chosen = withStorage((storage) => storage.getItem(THEME_KEY));
  const isDark = () => (chosen ? chosen === "dark" : system.matches);
  const draw = () => {
    document.documentElement.style.colorScheme = chosen ?? "";
    toggle.textContent = isDark() ? "Light" : "Dark";
  };
  toggle.addEventListener("click", () => {
    // To choose the system's own scheme is to follow the system again.
    chosen = isDark() ? "light" : "dark";
    if (isDark() === system.matches) chosen = null;
    withStorage((storage) => (chosen ? storage.setItem(THEME_KEY, chosen) : storage.removeItem(THEME_KEY)));
    draw();
  });
  system.addEventListener("change", draw);
  draw();
  toggle.hidden = false;
}

const readJson = (id, from = document) => JSON.parse(from.getElementById(id).textContent);

// Draws the page from its data. A server's page that has changed calls `load` again.
function start(List = CaseList) {
  const list = new List();
  let tables = [];
  const load = (head, entries) => {
    byId("overview").querySelectorAll(".code").forEach(addCopyButton);
    tables = [...document.querySelectorAll(".table")].map(enhanceTable);
    list.load(head, entries);
    route.draw();
  };
  route.listeners.push((now) => list.draw(now), (now) => tables.forEach((draw) => draw(now)));
  addEventListener("hashchange", () => route.draw());
  document.addEventListener("keydown", onKey);
  offerTheme();
  load(readJson("page-data"), readJson("case-data"));
  return load;
}
