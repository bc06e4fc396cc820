// Starts a page of the server's, and follows one that may change, such as a run that is under way.

function offerComparison(runs) {
  if (!(runs?.length > 1)) return;
  const selectOf = (side, selectedIndex) => {
    const select = element("select", "", runs.map(([run, text]) => new Option(text, run)));
    Object.assign(select, { ariaLabel: `Run ${side}`, selectedIndex });
    if (runs.some(([run]) => run === chosenRuns[side])) select.value = chosenRuns[side];
    select.addEventListener("change", () => (chosenRuns[side] = select.value));
    return select;
  };
  const a = selectOf("A", 1);
  const b = selectOf("B", 0);
  const compare = button("", () => location.assign(served("/compare", { a: a.value, b: b.value })), "Compare");
  document.querySelector("#overview section:last-child h2").after(element("div", "controls", a, "with", b, compare));
}

// Returns what the server sent, which tells whether a page has changed.
function contentOf(page) {
  const parts = ["headline", "page-data", "case-data"].map((id) => page.getElementById(id));
  parts.push(...page.querySelectorAll("#overview > :is(.stats, [id^=section])"));
  return parts.map((each) => each.textContent).join();
}

// Draws the page anew. A filter that had the keyboard gets it back.
function replacePage(page, head, load) {
  const focused = document.activeElement;
  for (const id of ["headline", "tabs", "overview"]) byId(id).replaceChildren(...page.getElementById(id).childNodes);
  load(head, readJson("case-data", page));
  offerComparison(head.site.runs);
  if (focused.isConnected || !focused.ariaLabel) return;
  const controls = [...document.querySelectorAll("select, input")];
  controls.find((each) => each.ariaLabel === focused.ariaLabel)?.focus({ preventScroll: true });
}

function follow(load, known) {
  keepAsking(async () => {
    const html = await (await ask(location.pathname + location.search)).text();
    const page = new DOMParser().parseFromString(html, "text/html");
    const head = readJson("page-data", page);
    if (!head.site.follows) return location.reload();
    // Drawing would close a list of choices that is open, so the page waits for that alone.
    const isChoosing = CSS.supports("selector(:open)") && document.querySelector("select:open");
    const content = contentOf(page);
    if (content === known || isChoosing) return;
    known = content;
    replacePage(page, head, load);
  }, 1000);
}

function listOfThisPage() {
  if (site.queue) return ReviewList;
  if (site.run) return RunList;
  return CaseList;
}

const chosenRuns = {};
const asSent = site.follows && contentOf(document);
document.body.append(notice);
offerName();
undoing.offer();
confirmChoices();
if (site.problem) say("warn", site.problem);
if (site.labels) offerTrialActions();
const load = start(listOfThisPage());
offerComparison(site.runs);
if (site.follows) follow(load, asSent);
