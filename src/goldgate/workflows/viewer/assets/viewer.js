// What the server's pages add: requests, the reviewer's name, and following a run.

const site = readJson("page-data").site;
const token = new URLSearchParams(location.search).get("token");
const served = (path, query = {}) => `${path}?${new URLSearchParams({ ...query, token })}`;

const reviewer = Object.assign(element("input"), { id: "reviewer", autocomplete: "name" });
const notice = Object.assign(element("div"), { id: "notice", role: "status" });

function say(tone, ...content) {
  notice.className = `verdict-${tone}`;
  fill(notice, element("span", "", content), button("quiet", () => fill(notice), "Dismiss"));
}

// The server's answer. Without one it throws an Error whose message is for the reader.
async function ask(address, options) {
  const response = await fetch(address, options).catch(() => {
    throw new Error("The server does not answer. Start `goldgate view --serve` again, and open its new link.");
  });
  if (response.ok) return response;
  const type = response.headers.get("Content-Type") ?? "";
  if (type.includes("html")) throw new Error("This page can no longer be shown. Reload it to see why.");
  throw new Error(type.includes("json") ? (await response.json()).error : await response.text());
}

async function post(action, fields) {
  const body = JSON.stringify({ ...fields, reviewer: reviewer.value });
  const options = { method: "POST", body, headers: { "Content-Type": "application/json" } };
  return (await ask(served(`/api/${action}`), options)).json();
}

async function thisPageAgain() {
  const html = await (await ask(location.pathname + location.search)).text();
  return new DOMParser().parseFromString(html, "text/html");
}

// A button that a key presses too. A key that is held down presses it once.
function keyed(key, className, onClick, text) {
  const node = button(className, onClick, text, element("kbd", "", key));
  node.ariaKeyShortcuts = key;
  keys[key] = ({ repeat }) => {
    const target = document.querySelector(`#case [aria-keyshortcuts="${key}"]`);
    return Boolean(target?.checkVisibility()) && (repeat || target.click());
  };
  return node;
}

// A form over the page. It stays, with what was typed, until `save` succeeds.
function openDialog(title, content, save) {
  const problem = Object.assign(element("p", "bad"), { role: "alert" });
  const submit = element("button", "primary", "Save", element("kbd", "", "Ctrl+Enter"));
  const cancel = button("", () => dialog.close(), "Cancel", element("kbd", "", "Esc"));
  const form = element("form", "", element("h2", "", title), content, element("div", "foot", problem, submit, cancel));
  const dialog = element("dialog", "", form);
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (form.ariaBusy) return;
    form.ariaBusy = "true";
    await save().then(() => dialog.close(), (error) => (problem.textContent = error.message));
    form.ariaBusy = null;
  });
  form.addEventListener("keydown", ({ key, ctrlKey, metaKey }) => {
    if (key === "Enter" && (ctrlKey || metaKey)) form.requestSubmit();
  });
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  [...form.querySelectorAll("textarea")].find((box) => box.checkVisibility())?.focus();
}

function offerName() {
  reviewer.value = localStorage.getItem("goldgate.reviewer") ?? site.person;
  reviewer.addEventListener("input", () => localStorage.setItem("goldgate.reviewer", reviewer.value));
  byId("menu").append(element("label", "dim", "Reviewing as ", reviewer));
}

function offerComparison(runs) {
  if (!(runs?.length > 1)) return;
  const [a, b] = ["A", "B"].map((side, at) => {
    const select = element("select", "", runs.map(([run, text]) => new Option(text, run)));
    return Object.assign(select, { ariaLabel: `Run ${side}`, selectedIndex: 1 - at });
  });
  const compare = button("", () => location.assign(served("/compare", { a: a.value, b: b.value })), "Compare");
  document.querySelector("#overview section:last-child h2").after(element("div", "controls", a, "with", b, compare));
}

// What the server sent, and so what tells whether a page has changed.
const contentOf = (page) => ["headline", "page-data", "case-data"].map((id) => page.getElementById(id).textContent)
  .concat([...page.querySelectorAll("#overview > :is(.stats, [id^=section])")].map((each) => each.textContent)).join();

// Asks for the page again while it may change, and rests longer the longer that takes.
async function follow(load, known) {
  for (let rest = 1000; ; ) {
    await new Promise((resolve) => setTimeout(resolve, rest));
    if (document.hidden || document.activeElement.matches("select")) continue;
    const started = performance.now();
    const page = await thisPageAgain().catch((error) => say("warn", error.message));
    if (!page) return;
    const [head, content] = [readJson("page-data", page), contentOf(page)];
    if (!head.site.follows) return location.reload();
    if (content !== known) {
      for (const id of ["headline", "tabs", "overview"]) byId(id).replaceChildren(...page.getElementById(id).childNodes);
      load(head, readJson("case-data", page));
      offerComparison(head.site.runs);
    }
    [known, rest] = [content, Math.max(1000, 5 * (performance.now() - started))];
  }
}

const asSent = site.follows && contentOf(document);
document.body.append(notice);
offerName();
if (site.problem) say("warn", site.problem);
if (site.labels) offerTrialActions();
const load = start(site.queue ? ReviewList : site.run ? RunList : CaseList);
offerComparison(site.runs);
if (site.follows) follow(load, asSent);
