// The list of cases, with the open one beside it. Only one page of rows is ever in the document.

const PAGE_ROWS = 50;
const MOST_OPTIONS = 1000;
const LIST_KEYS = /^(cases?|q|status|sort|page|check|group|replay|by\..*)$/;
const SEARCH_TERM = /(-(?=[^\d\s]))?(?:["“”]([^"“”]*)["“”]?|(\S+))/g;

// Returns the texts that a search reads: the case's own words, and none of the page's.
function textsOf(entry) {
  const ofSides = entry.sides.map((side) => [side?.trials?.map(textsOfTrial) ?? side?.output, side?.reason]);
  const fields = [...(entry.expected ?? []), ...(entry.user ?? [])];
  return [
    entry.id,
    entry.description,
    entry.asked,
    entry.cut && entry.input,
    ofSides,
    Object.values(entry.labels ?? {}),
    entry.touched?.why,
    entry.touched?.diff,
    entry.reference && textsOfTrial(entry.reference),
    entry.metadata,
    fields.map(([, value]) => value),
  ];
}

function textsOfTrial(trial) {
  const texts = [];
  // A trial that repeats another's steps has only that one's index.
  if (Array.isArray(trial.steps)) {
    texts.push(trial.steps.map((step) => [step.name, step.text, step.result, step.error, step.documents]));
  }
  for (const check of trial.checks ?? []) {
    texts.push(check.passed ? check.reason : `${check.name}: ${check.reason ?? "failed"}`);
  }
  return [texts, trial.error, trial.reasoning, trial.final, trial.changes, trial.printed];
}

// Returns the words and "quoted phrases" that a case must have, or after a `-` must not have.
function searchTerms(query) {
  const terms = [];
  for (const [, minus, phrase, word] of query.toLowerCase().matchAll(SEARCH_TERM)) {
    const text = squeeze(phrase ?? word);
    if (text) terms.push({ wanted: !minus, text });
  }
  return terms;
}

function paramsOf(address) {
  return new URLSearchParams(address.slice(1));
}

function namesTheList(params) {
  return [...params.keys()].some((key) => LIST_KEYS.test(key));
}

// Returns the words by which the chips above the list filter a case.
function standingsOf(entry) {
  return [entry.standing, entry.edit];
}

function outputCell(side) {
  return [
    element("div", "clip", side?.output ?? element("span", "dim", absenceOf(side))),
    side?.reason && element("div", "clip one small bad", side.reason),
  ];
}

function sideCell(side, name) {
  if (!side) return outputCell(side);
  const [tone, sign] = STATES[side.status];
  const sideName = element("span", "side-name", `${name} `);
  return [element("div", `small ${tone}`, sideName, `${sign} ${showScore(side.score)}`), outputCell(side)];
}

function changeCell({ change }) {
  if (!change) return "";
  if (change < 0) return element("span", "bad", "-", showScore(-change));
  return element("span", "good", "+", showScore(change));
}

class CaseList {
  constructor() {
    this.body = document.querySelector("#list tbody");
    this.search = byId("search");
    // Back undoes a search as a whole, and not a letter at a time.
    this.search.addEventListener("input", () =>
      route.go(this.filtered({ q: this.search.value || null }), { replace: route.now.has("q") }));
    this.search.addEventListener("keydown", (event) => {
      if (!["ArrowDown", "Enter"].includes(event.key)) return;
      event.preventDefault();
      this.body.querySelector("a")?.focus();
    });
    this.body.addEventListener("click", ({ target }) => {
      const isSelecting = !getSelection().isCollapsed;
      if (isSelecting || target.closest("a")) return;
      target.closest("tr")?.querySelector("a").click();
    });
    for (const pager of [byId("previous"), byId("next")]) {
      pager.addEventListener("click", () => {
        if (pager.ariaDisabled !== "true") this.scrollToTop();
      });
    }
    this.bindKeys();
  }

  // A handler that returns false leaves its key to the browser.
  bindKeys() {
    keys["/"] = () => this.entries.length > 0 && this.focusSearch();
    keys.j = () => this.move(1);
    keys.k = () => this.move(-1);
    keys.ArrowDown = ({ target }) => this.body.contains(target) && this.move(1);
    keys.ArrowUp = ({ target }) => this.body.contains(target) && this.move(-1);
    keys.Escape = () => route.now.has("case") && route.go(this.closed());
  }

  scrollToTop() {
    this.body.closest(".rows").scrollTop = 0;
    scrollTo(0, 0);
  }

  load(head, entries) {
    const ranks = Object.keys(head.tones);
    for (const entry of entries) {
      const last = entry.sides?.at(-1);
      entry.rank = ranks.indexOf(entry.standing);
      entry.score = last?.score;
      const before = head.sides ? entry.sides[0]?.score : last?.before;
      // This is NaN if either score is missing.
      entry.change = Number((entry.score - before).toFixed(9));
    }
    entries.sort((a, b) => a.rank - b.rank || compareValues(a.score, b.score, 1));
    this.head = head;
    this.entries = entries;
    this.byId = new Map(entries.map((entry) => [entry.id, entry]));
    this.drawnList = undefined;
    this.drawnCase = undefined;
    this.offerColumns();
    this.offerFacets();
    this.introduce();
  }

  introduce() {
    const { head, entries } = this;
    const cut = entries.filter((entry) => entry.cut).length;
    const where = head.site ? "A case's link opens any of them" : "`goldgate view --serve` opens any of them";
    const limits = [];
    if (head.total > entries.length) {
      limits.push(`These are the worst ${withCommas(entries.length)} of ${counted(head.total, "case")}.`);
    }
    if (cut) {
      const room = `${head.limits.megabytes} MB of transcripts`;
      limits.push(`A page holds ${room}, so search sees only the rows of ${counted(cut, "case")}.`);
    }
    byId("limits").textContent = [...limits, `${where}, and the JSON report has them all.`].join(" ");
    byId("limits").hidden = limits.length === 0;
    byId("tabs").hidden = !entries.length;
    drawFindings(entries, head);
    drawLoosened(head.loosened, this.byId);
    for (const line of document.querySelectorAll(".reasons :is(li, p)")) linkNames(line, this.byId);
  }

  // Returns each column's class, title, value to sort by, and cell.
  columns() {
    const columns = this.firstColumns();
    if (this.head.sides) {
      for (const [at, name] of this.head.sides.entries()) {
        const score = (entry) => entry.sides[at]?.score;
        columns.push([`output side${at + 1}`, name, score, (entry) => sideCell(entry.sides[at], name)]);
      }
      return columns;
    }
    columns.push(["output", "output", (entry) => entry.sides[0].output, (entry) => outputCell(entry.sides[0])]);
    columns.push(["score number", "score", (entry) => entry.score, (entry) => showScore(entry.score)]);
    if (this.entries.some((entry) => !Number.isNaN(entry.change))) {
      columns.push(["change number", "change", (entry) => entry.change, changeCell]);
    }
    return columns;
  }

  firstColumns() {
    const result = (entry) => element("span", `pill ${this.head.tones[entry.standing]}`, entry.standing);
    const name = (entry) => [
      link("", this.opened(entry), entry.id),
      entry.edit && element("span", "dim small", ` ${entry.edit}`),
    ];
    const input = (entry) => [element("div", "clip", entry.input), this.found(entry)];
    return [
      ["result", "result", (entry) => entry.rank, result],
      ["name", "case", (entry) => entry.id, name],
      ["input", "input", (entry) => entry.input, input],
    ];
  }

  offerColumns() {
    this.shownColumns = this.columns().map(([className, title, value, cell]) => {
      const header = Object.assign(element("th", className, title), { scope: "col" });
      const key = className.match(/side\d+/)?.[0] ?? header.classList[0];
      return { className, key, value, cell, header, mark: sortBy(header, "sort", key, { page: null }) };
    });
    fill(document.querySelector("#list thead tr"), this.shownColumns.map(({ header }) => header));
    byId("list").style.setProperty("--sides", this.head.sides?.length ?? 1);
  }

  // A facet is a menu that filters the list. Its `of` gives the values that an entry has.
  listFacets() {
    const facets = [];
    for (const field of new Set(this.entries.flatMap((entry) => Object.keys(entry.labels ?? {})))) {
      facets.push({ key: `by.${field}`, title: field, of: (entry) => [entry.labels?.[field]] });
    }
    const failedChecks = (entry) => entry.sides?.flatMap((side) => side?.failed ?? []) ?? [];
    facets.push({ key: "check", title: "failed check", of: failedChecks });
    facets.push({ key: "replay", title: "replay", of: (entry) => [entry.replay] });
    if (this.head.groups) {
      const name = (number) => this.head.groups[number - 1]?.summary.slice(0, 80) ?? "in no group";
      facets.push({ key: "group", title: "group", of: (entry) => (entry.groups ?? [0]).map(String), name });
    }
    return facets;
  }

  offerFacets() {
    this.facets = this.listFacets();
    for (const facet of this.facets) {
      const select = element("select");
      select.ariaLabel = `Filter by ${facet.title}`;
      select.addEventListener("change", () => route.go(this.filtered({ [facet.key]: select.value || null })));
      facet.select = select;
      const sizes = [...tally(this.entries, facet.of).values()];
      facet.isUseful = sizes.length <= MOST_OPTIONS && sizes.some((size) => size < this.entries.length);
    }
    fill(byId("facets"), this.facets.map(({ select }) => select));
  }

  // This and the next two methods return an address to go to.
  filtered(changes) {
    const address = route.with({ ...changes, page: null, overview: null });
    return namesTheList(paramsOf(address)) ? address : "#cases";
  }

  opened(entry) {
    return route.with({ cases: null, overview: null, page: null, trials: null, case: entry.id });
  }

  closed() {
    const page = this.pageOfOpenCase();
    const address = this.filtered({ case: null, trials: null });
    return page > 1 ? route.with({ page }, paramsOf(address)) : address;
  }

  // Pages count from 1, and this is 0 if the list does not have the open case.
  pageOfOpenCase() {
    return Math.floor(this.matching.indexOf(this.open) / PAGE_ROWS) + 1;
  }

  focusSearch() {
    if (byId("browser").hidden) route.go("#cases");
    else if (!this.search.checkVisibility()) route.go(this.closed());
    this.search.focus();
  }

  // Opens the next case, or where none is open moves the focus to the next row.
  move(step) {
    if (byId("browser").hidden) {
      if (this.entries.length === 0) return false;
      return route.go(route.to({ case: this.entries[0].id }));
    }
    if (route.now.has("case")) {
      const next = this.matching[this.matching.indexOf(this.open) + step];
      return next && route.go(this.opened(next));
    }
    const links = [...this.body.querySelectorAll(".name a")];
    links[links.indexOf(document.activeElement) + step]?.focus();
  }

  texts(entry) {
    return textsOf(entry);
  }

  searched(entry) {
    entry.searched ??= this.joined(entry).toLowerCase();
    return entry.searched;
  }

  joined(entry) {
    return [...new Set(this.texts(entry).flat(Infinity))].filter(Boolean).map(squeeze).join("\n");
  }

  // Returns the place where the search matched, if the row would not show it.
  found(entry) {
    const text = this.terms.find(({ wanted }) => wanted)?.text;
    const outputs = entry.sides?.map((side) => side?.output?.slice(0, 80));
    const row = [entry.id, entry.input?.slice(0, 80), outputs].join("\n");
    if (!text || row.toLowerCase().includes(text)) return "";
    const whole = this.joined(entry);
    const start = this.searched(entry).indexOf(text);
    const end = start + text.length;
    const before = whole.slice(Math.max(0, start - 20), start).split("\n").at(-1);
    const after = whole.slice(end, end + 80).split("\n")[0];
    const match = element("mark", "", whole.slice(start, end));
    return element("div", "clip one small dim verdict-warn", "…", before, match, after);
  }

  statuses(now) {
    return now.get("status")?.split(" ") ?? [];
  }

  // Sets `matching`. Each control counts the cases that pass all the other filters.
  filter(now) {
    this.terms = searchTerms(now.get("q") ?? "");
    const found = this.entries.filter((entry) =>
      this.terms.every(({ wanted, text }) => this.searched(entry).includes(text) === wanted));

    const tests = new Map();
    for (const { key, of } of this.facets) {
      const value = now.get(key);
      if (value !== null) tests.set(key, (entry) => of(entry).includes(value));
    }
    const statuses = this.statuses(now);
    if (statuses.length) {
      tests.set("status", (entry) => standingsOf(entry).some((word) => statuses.includes(word)));
    }
    const passing = (exceptKey) => {
      let left = found;
      for (const [key, test] of tests) {
        if (key !== exceptKey) left = left.filter(test);
      }
      return left;
    };

    this.drawStandings(statuses, passing("status"));
    for (const facet of this.facets) drawFacet(facet, now.get(facet.key), () => passing(facet.key));
    const [key, direction] = readSort(now.get("sort") ?? "result");
    const { value } = this.shownColumns.find((column) => column.key === key) ?? this.shownColumns[0];
    this.matching = passing().toSorted((a, b) => compareValues(value(a), value(b), direction));
    for (const { mark } of this.shownColumns) mark(key, direction);
  }

  drawStandings(chosen, candidates) {
    const chip = (word, size, isOn, chosenNext) => {
      const choose = () => route.go(this.filtered({ status: this.statusValue(chosenNext) }));
      const node = button(`chip ${this.head.tones[word] ?? ""}`, choose, `${word} ${withCommas(size)}`);
      node.id = `status-${word}`;
      node.ariaPressed = String(isOn);
      return node;
    };
    const chips = [chip("all", candidates.length, chosen.length === 0, [])];
    const sizes = tally(candidates, standingsOf);
    const present = tally(this.entries, standingsOf).keys();
    for (const word of new Set([...present, ...chosen])) {
      const isOn = chosen.includes(word);
      const chosenNext = isOn ? chosen.filter((each) => each !== word) : [...chosen, word];
      chips.push(chip(word, sizes.get(word) ?? 0, isOn, chosenNext));
    }
    fill(byId("standings"), chips);
  }

  statusValue(words) {
    return words.join(" ") || null;
  }

  isListed(now) {
    return this.entries.length > 0 && namesTheList(now);
  }

  draw(now) {
    const isListed = this.isListed(now);
    const focused = document.activeElement;
    const arrives = isListed && byId("browser").hidden;
    byId("overview").hidden = isListed;
    byId("browser").hidden = !isListed;
    for (const [at, tab] of [...byId("tabs").children].entries()) {
      const isListTab = at > 0;
      tab.ariaCurrent = isListTab === isListed ? "page" : null;
    }
    if (!isListed) {
      this.drawnCase = undefined;
      return;
    }
    if (arrives) scrollTo(0, 0);
    const query = now.get("q") ?? "";
    if (this.search.value !== query) this.search.value = query;
    const list = route.with({ case: null, cases: null, trials: null, page: null });
    if (list !== this.drawnList) this.filter(now);
    this.drawnList = list;
    const wasOpen = this.open;
    this.open = this.byId.get(now.get("case"));
    const rows = this.drawRows(now);
    this.drawCase(now, wasOpen);
    if (!now.has("case") && wasOpen) {
      rows.get(wasOpen)?.querySelector("a").focus();
    } else if (!focused.isConnected) {
      // What had the keyboard has been drawn anew.
      const successor = byId(focused.id) ?? byId("case");
      successor.focus({ preventScroll: true });
    }
  }

  // Returns the rows that it drew, by their entries.
  drawRows(now) {
    const total = this.matching.length;
    const pages = Math.max(1, Math.ceil(total / PAGE_ROWS));
    const wanted = parseInt(now.get("page")) || this.pageOfOpenCase();
    const page = Math.min(pages, Math.max(1, wanted));
    const start = (page - 1) * PAGE_ROWS;
    const rows = new Map();
    for (const entry of this.matching.slice(start, start + PAGE_ROWS)) {
      const cells = this.shownColumns.map(({ className, cell }) => element("td", className, cell(entry)));
      rows.set(entry, element("tr", entry === this.open ? "case current" : "case", cells));
    }
    this.body.replaceChildren(...rows.values());
    const showing = `${withCommas(start + 1)} to ${withCommas(start + rows.size)} of ${withCommas(total)}`;
    byId("showing").textContent = total ? showing : "No case matches.";
    drawPager(byId("previous"), page, page - 1, pages);
    drawPager(byId("next"), page, page + 1, pages);
    byId("browser").classList.toggle("split", now.has("case"));
    if (rows.has(this.open)) this.scrollToRow(rows.get(this.open));
    return rows;
  }

  scrollToRow(row) {
    const frame = this.body.closest(".rows");
    const isAbove = row.offsetTop < frame.scrollTop;
    const isBelow = row.offsetTop + row.offsetHeight > frame.scrollTop + frame.clientHeight;
    if (isAbove || isBelow) frame.scrollTop = row.offsetTop - frame.clientHeight / 2;
  }

  drawCase(now, wasOpen) {
    const view = byId("case");
    view.hidden = !now.has("case");
    const drawn = view.hidden ? undefined : JSON.stringify([now.get("case"), now.get("trials")]);
    if (drawn === this.drawnCase) {
      view.querySelector(".moves")?.replaceWith(this.moves());
      return;
    }
    this.drawnCase = drawn;
    if (view.hidden) {
      view.replaceChildren();
      return;
    }
    const head = element("div", "case-head", element("h2", "", now.get("case")), this.moves());
    fill(view, head, this.view(this.open, now));
    scrollToChanges(view);
    if (this.open === wasOpen) return;
    if (view.getBoundingClientRect().top < 0) view.scrollIntoView();
    jumpToFailure(view);
    if (document.activeElement !== this.search) view.focus({ preventScroll: true });
  }

  // Returns the links from the open case to its neighbours, and back to the list.
  moves() {
    const at = this.matching.indexOf(this.open);
    const toNeighbour = (step, text, key) => {
      const neighbour = this.matching[at + step];
      if (at < 0 || !neighbour) return null;
      const node = link("button", this.opened(neighbour), text, element("kbd", "", key));
      node.id = `case-${key}`;
      return node;
    };
    const close = link("button", this.closed(), "Close", element("kbd", "", "Esc"));
    return element("nav", "moves", toNeighbour(-1, "Previous", "k"), toNeighbour(1, "Next", "j"), close);
  }

  view(entry, now) {
    return entry ? caseView(entry, this.head, now) : element("p", "warn", "This page has no case of that name.");
  }
}

function drawPager(pager, page, target, pages) {
  const exists = target >= 1 && target <= pages;
  // It is always a link, since one that lost its address would drop the keyboard's focus.
  pager.href = route.with({ page: exists ? target : page });
  pager.hidden = pages < 2;
  pager.ariaDisabled = String(!exists);
}

// Returns how many entries have each value.
function tally(entries, valuesOf) {
  const sizes = new Map();
  for (const entry of entries) {
    const values = valuesOf(entry);
    for (const value of values.length > 1 ? new Set(values) : values) {
      if (value !== undefined) sizes.set(value, (sizes.get(value) ?? 0) + 1);
    }
  }
  return sizes;
}

function drawFacet({ select, title, of, name = (value) => value, isUseful }, chosen, candidates) {
  select.hidden = !isUseful && chosen === null;
  if (select.hidden) return;
  const sizes = tally(candidates(), of);
  const values = new Set(isUseful ? sizes.keys() : []).add(chosen);
  const options = [];
  for (const value of [...values].filter(Boolean).sort(collate)) {
    options.push(new Option(`${name(value)} (${withCommas(sizes.get(value) ?? 0)})`, value));
  }
  select.replaceChildren(new Option(`any ${title}`, ""), ...options);
  select.value = chosen ?? "";
  select.classList.toggle("chosen", chosen !== null);
}
