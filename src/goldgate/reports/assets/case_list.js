// The list of cases, with the open one beside it. Only one page of rows is ever in the document.

const PAGE_ROWS = 50;
const MOST_OPTIONS = 1000;
const LIST_KEYS = /^(cases?|q|status|sort|page|check|group|replay|by\..*)$/;

// The case's own words, and none of the page's.
function textsOf(entry) {
  const ofTrial = (trial) => [
    Array.isArray(trial.steps) && trial.steps.map((s) => [s.name, s.text, s.result, s.error, s.documents]),
    trial.checks?.map((check) => (check.passed ? check.reason : `${check.name}: ${check.reason ?? "failed"}`)),
    trial.error, trial.reasoning, trial.final, trial.changes, trial.printed,
  ];
  return [
    entry.id, entry.description, entry.asked, entry.cut && entry.input,
    entry.sides.map((side) => [side?.trials?.map(ofTrial) ?? side?.output, side?.reason]),
    Object.values(entry.labels ?? {}), entry.touched?.why, entry.touched?.diff,
    entry.reference && ofTrial(entry.reference), entry.metadata,
    [...entry.expected ?? [], ...entry.user ?? []].map(([, value]) => value),
  ];
}

// Words and "quoted phrases", all of which a case must have. One after a `-` it must not have.
function searchTerms(query) {
  return [...query.toLowerCase().matchAll(/(-(?=[^\d\s]))?(?:["“”]([^"“”]*)["“”]?|(\S+))/g)]
    .map(([, not, phrase, word]) => ({ wanted: !not, text: squeeze(phrase ?? word) }))
    .filter(({ text }) => text);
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
  const score = element("div", `small ${tone}`, element("span", "side-name", `${name} `), `${sign} ${showScore(side.score)}`);
  return [score, outputCell(side)];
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
      if (!target.closest("a") && getSelection().isCollapsed) target.closest("tr")?.querySelector("a").click();
    });
    for (const id of ["previous", "next"]) {
      byId(id).addEventListener("click", () => byId(id).ariaDisabled === "true" || this.scrollToTop());
    }
    const inRows = (step) => ({ target }) => this.body.contains(target) && this.move(step);
    Object.assign(keys, {
      "/": () => this.entries.length > 0 && this.focusSearch(),
      j: () => this.move(1), k: () => this.move(-1), ArrowDown: inRows(1), ArrowUp: inRows(-1),
      Escape: () => route.now.has("case") && route.go(this.closed()),
    });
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
      entry.change = +(last?.score - (head.sides ? entry.sides[0]?.score : last?.before)).toFixed(9);
    }
    entries.sort((a, b) => a.rank - b.rank || compareValues(a.score, b.score, 1));
    Object.assign(this, { head, entries, byId: new Map(entries.map((entry) => [entry.id, entry])) });
    this.drawnList = this.drawnCase = undefined;
    this.offerColumns();
    this.offerFacets();
    this.introduce();
  }

  introduce() {
    const { head, entries } = this;
    const cut = entries.filter((entry) => entry.cut).length;
    const where = head.site ? "A case's link opens any of them" : "`goldgate view --serve` opens any of them";
    byId("limits").textContent = [
      head.total > entries.length && `These are the worst ${entries.length.toLocaleString("en")} of ${counted(head.total, "case")}.`,
      cut && `A page holds ${head.limits.megabytes} MB of transcripts, so search sees only the rows of ${counted(cut, "case")}.`,
      `${where}, and the JSON report has them all.`,
    ].filter(Boolean).join(" ");
    byId("limits").hidden = !cut && head.total <= entries.length;
    byId("tabs").hidden = !entries.length;
    drawFindings(entries, head);
    drawLoosened(head.loosened, this.byId);
    for (const line of document.querySelectorAll(".reasons :is(li, p)")) linkNames(line, this.byId);
  }

  // Each column's class, title, value to sort by, and cell.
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
    const name = (entry) => [
      link("", this.opened(entry), entry.id), entry.edit && element("span", "dim small", ` ${entry.edit}`)];
    return [
      ["result", "result", (entry) => entry.rank, (entry) => element("span", `pill ${this.head.tones[entry.standing]}`, entry.standing)],
      ["name", "case", (entry) => entry.id, name],
      ["input", "input", (entry) => entry.input, (entry) => [element("div", "clip", entry.input), this.found(entry)]],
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

  offerFacets() {
    const fieldNames = new Set(this.entries.flatMap((entry) => Object.keys(entry.labels ?? {})));
    const groupName = (value) => this.head.groups[value - 1]?.summary.slice(0, 80) ?? "in no group";
    this.facets = [
      ...[...fieldNames].map((field) => ({ key: `by.${field}`, title: field, of: (entry) => [entry.labels?.[field]] })),
      { key: "check", title: "failed check", of: (entry) => entry.sides?.flatMap((side) => side?.failed ?? []) ?? [] },
      { key: "replay", title: "replay", of: (entry) => [entry.replay] },
      this.head.groups && { key: "group", title: "group", of: (entry) => (entry.groups ?? [0]).map(String), name: groupName },
    ].filter(Boolean);
    for (const facet of this.facets) {
      facet.select = Object.assign(element("select"), { ariaLabel: `Filter by ${facet.title}` });
      facet.select.addEventListener("change", () => route.go(this.filtered({ [facet.key]: facet.select.value || null })));
      const sizes = tally(this.entries, facet.of);
      facet.isUseful = sizes.size <= MOST_OPTIONS && [...sizes.values()].some((size) => size < this.entries.length);
    }
    fill(byId("facets"), this.facets.map(({ select }) => select));
  }

  filtered(changes) {
    const address = route.with({ ...changes, page: null, overview: null });
    return [...new URLSearchParams(address.slice(1)).keys()].some((key) => LIST_KEYS.test(key)) ? address : "#cases";
  }

  opened(entry) {
    return route.with({ cases: null, overview: null, page: null, trials: null, case: entry.id });
  }

  closed() {
    const page = Math.floor(this.matching.indexOf(this.open) / PAGE_ROWS) + 1;
    const address = this.filtered({ case: null, trials: null });
    return page > 1 ? route.with({ page }, new URLSearchParams(address.slice(1))) : address;
  }

  focusSearch() {
    if (byId("browser").hidden) route.go("#cases");
    else if (!this.search.checkVisibility()) route.go(this.closed());
    this.search.focus();
  }

  // Opens the next case, or where none is open moves the focus to the next row.
  move(step) {
    if (byId("browser").hidden) return this.entries.length > 0 && route.go(route.to({ case: this.entries[0].id }));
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
    return (entry.searched ??= this.joined(entry).toLowerCase());
  }

  joined(entry) {
    return [...new Set(this.texts(entry).flat(Infinity))].filter(Boolean).map(squeeze).join("\n");
  }

  // Where the search matched, if the row would not show it.
  found(entry) {
    const text = this.terms.find(({ wanted }) => wanted)?.text;
    const row = [entry.id, entry.input?.slice(0, 80), entry.sides?.map((side) => side?.output?.slice(0, 80))];
    if (!text || row.join("\n").toLowerCase().includes(text)) return "";
    const [whole, at] = [this.joined(entry), this.searched(entry).indexOf(text)];
    const before = whole.slice(Math.max(0, at - 20), at).split("\n").at(-1);
    const after = whole.slice(at + text.length, at + text.length + 80).split("\n")[0];
    return element("div", "clip one small dim verdict-warn", "…", before, element("mark", "", whole.slice(at, at + text.length)), after);
  }

  statuses(now) {
    return now.get("status")?.split(" ") ?? [];
  }

  // Sets `matching`. Each control counts the cases that pass all the other filters.
  filter(now) {
    this.terms = searchTerms(now.get("q") ?? "");
    const statuses = this.statuses(now);
    const wordsOf = (entry) => [entry.standing, entry.edit];
    const tests = new Map(this.facets.filter(({ key }) => now.has(key))
      .map((facet) => [facet, (entry) => facet.of(entry).includes(now.get(facet.key))]));
    if (statuses.length) tests.set("status", (entry) => wordsOf(entry).some((word) => statuses.includes(word)));
    const found = this.entries.filter((entry) =>
      this.terms.every(({ wanted, text }) => this.searched(entry).includes(text) === wanted));
    const passing = (spared) => [...tests].reduce((left, [owner, test]) => (owner === spared ? left : left.filter(test)), found);
    this.drawStandings(statuses, passing("status"), tally(this.entries, wordsOf), wordsOf);
    for (const facet of this.facets) drawFacet(facet, now.get(facet.key), () => passing(facet));
    const [key, direction] = readSort(now.get("sort") ?? "result");
    const { value } = this.shownColumns.find((column) => column.key === key) ?? this.shownColumns[0];
    this.matching = passing().toSorted((a, b) => compareValues(value(a), value(b), direction));
    for (const { mark } of this.shownColumns) mark(key, direction);
  }

  drawStandings(chosen, candidates, present, wordsOf) {
    const sizes = tally(candidates, wordsOf);
    const chip = (word, size, isOn, next) => {
      const choose = () => route.go(this.filtered({ status: this.statusValue(next) }));
      const node = button(`chip ${this.head.tones[word] ?? ""}`, choose, `${word} ${size.toLocaleString("en")}`);
      return Object.assign(node, { id: `status-${word}`, ariaPressed: String(isOn) });
    };
    fill(byId("standings"), chip("all", candidates.length, !chosen.length, []),
      [...new Set([...present.keys(), ...chosen])].map((word) => {
        const isOn = chosen.includes(word);
        return chip(word, sizes.get(word) ?? 0, isOn, isOn ? chosen.filter((each) => each !== word) : [...chosen, word]);
      }));
  }

  statusValue(words) {
    return words.join(" ") || null;
  }

  isListed(now) {
    return this.entries.length > 0 && [...now.keys()].some((key) => LIST_KEYS.test(key));
  }

  draw(now) {
    const [isListed, focused] = [this.isListed(now), document.activeElement];
    const arrives = isListed && byId("browser").hidden;
    byId("overview").hidden = isListed;
    byId("browser").hidden = !isListed;
    [...byId("tabs").children].forEach((tab, at) => (tab.ariaCurrent = Boolean(at) === isListed ? "page" : null));
    if (!isListed) {
      this.drawnCase = undefined;
      return;
    }
    if (arrives) scrollTo(0, 0);
    if (this.search.value !== (now.get("q") ?? "")) this.search.value = now.get("q") ?? "";
    const list = route.with({ case: null, cases: null, trials: null, page: null });
    if (list !== this.drawnList) this.filter(now);
    this.drawnList = list;
    const left = this.open;
    this.open = this.byId.get(now.get("case"));
    const rows = this.drawRows(now);
    this.drawCase(now, left);
    if (!now.has("case") && left) rows.get(left)?.querySelector("a").focus();
    // What had the keyboard may have been drawn anew.
    else if (!focused.isConnected) (byId(focused.id) ?? byId("case")).focus({ preventScroll: true });
  }

  drawRows(now) {
    const total = this.matching.length;
    const pages = Math.max(1, Math.ceil(total / PAGE_ROWS));
    const ofOpen = Math.floor(this.matching.indexOf(this.open) / PAGE_ROWS) + 1;
    const page = Math.min(pages, Math.max(1, parseInt(now.get("page")) || ofOpen));
    const shown = this.matching.slice((page - 1) * PAGE_ROWS, page * PAGE_ROWS);
    const rows = new Map(shown.map((entry) => [entry, element("tr", entry === this.open ? "case current" : "case",
      this.shownColumns.map(({ className, cell }) => element("td", className, cell(entry))))]));
    this.body.replaceChildren(...rows.values());
    const from = (page - 1) * PAGE_ROWS;
    const [first, last, all] = [from + 1, from + shown.length, total].map((n) => n.toLocaleString("en"));
    byId("showing").textContent = total ? `${first} to ${last} of ${all}` : "No case matches.";
    for (const [id, next] of [["previous", page - 1], ["next", page + 1]]) {
      // Always a link, since one that lost its address would drop the keyboard's focus.
      const exists = next >= 1 && next <= pages;
      Object.assign(byId(id), { href: route.with({ page: exists ? next : page }), hidden: pages < 2, ariaDisabled: String(!exists) });
    }
    byId("browser").classList.toggle("split", now.has("case"));
    const [frame, row] = [this.body.closest(".rows"), rows.get(this.open)];
    if (row && (row.offsetTop < frame.scrollTop || row.offsetTop + row.offsetHeight > frame.scrollTop + frame.clientHeight)) {
      frame.scrollTop = row.offsetTop - frame.clientHeight / 2;
    }
    return rows;
  }

  drawCase(now, left) {
    const [view, entry] = [byId("case"), this.open];
    view.hidden = !now.has("case");
    const drawn = view.hidden ? undefined : JSON.stringify([now.get("case"), now.get("trials")]);
    const at = this.matching.indexOf(entry);
    const neighbour = (step, text, key) => this.matching[at + step] && at >= 0
      && Object.assign(link("button", this.opened(this.matching[at + step]), text, element("kbd", "", key)), { id: `case-${key}` });
    const moves = element("nav", "moves", neighbour(-1, "Previous", "k"), neighbour(1, "Next", "j"),
      link("button", this.closed(), "Close", element("kbd", "", "Esc")));
    if (drawn === this.drawnCase) return view.querySelector(".moves")?.replaceWith(moves);
    this.drawnCase = drawn;
    if (view.hidden) return view.replaceChildren();
    fill(view, element("div", "case-head", element("h2", "", now.get("case")), moves), this.view(entry, now));
    scrollToChanges(view);
    if (entry === left) return;
    if (view.getBoundingClientRect().top < 0) view.scrollIntoView();
    jumpToFailure(view);
    if (document.activeElement !== this.search) view.focus({ preventScroll: true });
  }

  view(entry, now) {
    return entry ? caseView(entry, this.head, now) : element("p", "warn", "This page has no case of that name.");
  }
}

// How many entries have each value.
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
  const values = [...new Set([...(isUseful ? sizes.keys() : []), chosen])].filter(Boolean).sort(collate);
  const options = values.map((value) => new Option(`${name(value)} (${(sizes.get(value) ?? 0).toLocaleString("en")})`, value));
  select.replaceChildren(new Option(`any ${title}`, ""), ...options);
  select.value = chosen ?? "";
  select.classList.toggle("chosen", chosen !== null);
}
