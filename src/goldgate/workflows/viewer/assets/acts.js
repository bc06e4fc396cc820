// What every act shares: it is deliberate, it is signed, it can be undone, and it loses no typing.

const site = readJson("page-data").site;
const token = new URLSearchParams(location.search).get("token");
const served = (path, query = {}) => `${path}?${new URLSearchParams({ ...query, token })}`;
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// What this tab remembers through a reload. No other tab sees it, since that may be another person's.
const remembered = {
  get: (key) => JSON.parse(sessionStorage.getItem(`goldgate.${key}`)),
  set: (key, value) => sessionStorage.setItem(`goldgate.${key}`, JSON.stringify(value)),
  forget: (key) => sessionStorage.removeItem(`goldgate.${key}`),
};

const reviewer = Object.assign(element("input"), { id: "reviewer", autocomplete: "off", placeholder: "Your name" });
const notice = Object.assign(element("div"), { id: "notice", role: "status" });

function say(tone, ...content) {
  notice.className = `verdict-${tone}`;
  fill(notice, element("span", "", content), button("quiet", () => fill(notice), "Dismiss"));
}

// Returns the server's answer. Without one it throws an Error whose message is for the reader.
async function ask(address, options) {
  const response = await fetch(address, options).catch(() => {
    throw new Error("The server does not answer. Start `goldgate view --serve` again, and open its new link.");
  });
  if (response.ok) return response;
  const type = response.headers.get("Content-Type") ?? "";
  if (type.includes("html")) throw new Error("This page can no longer be shown. Reload it to see why.");
  if (type.includes("json")) throw new Error((await response.json()).error);
  throw new Error(await response.text());
}

async function get(name, query) {
  return (await ask(served(`/api/${name}`, query))).json();
}

async function post(action, fields) {
  const body = JSON.stringify({ ...fields, reviewer: reviewer.value });
  const options = { method: "POST", body, headers: { "Content-Type": "application/json" } };
  return (await ask(served(`/api/${action}`), options)).json();
}

// Calls `refresh` again and again, and rests longer the longer that takes. It outlasts an error.
async function keepAsking(refresh, leastRest) {
  let rest = leastRest;
  let problem;
  for (;;) {
    await sleep(rest);
    if (document.hidden) continue;
    const started = performance.now();
    try {
      await refresh();
      problem = undefined;
    } catch (error) {
      if (error.message !== problem) say("warn", error.message);
      problem = error.message;
    }
    rest = Math.max(problem ? 10_000 : leastRest, 5 * (performance.now() - started));
  }
}

// A tab starts with no name. The one that git knows is only suggested, since the link may be shared.
function offerName() {
  reviewer.value = remembered.get("reviewer") ?? "";
  reviewer.addEventListener("input", () => remembered.set("reviewer", reviewer.value));
  const suggestions = Object.assign(element("datalist", "", site.person && new Option(site.person)), { id: "names" });
  reviewer.setAttribute("list", suggestions.id);
  byId("menu").append(element("label", "dim", "Reviewing as ", reviewer, suggestions));
}

// Returns true if the tab has a name to sign with, and otherwise asks for one.
function isSigned() {
  if (reviewer.value.trim()) return true;
  say("warn", "Give your name at the top of the page first. Nothing was saved.");
  reviewer.focus();
  return false;
}

// A button that does something. The second click of a double click is not a new decision.
function actButton(className, act, ...content) {
  return button(className, (event) => event.detail < 2 && isSigned() && act(), content);
}

// Lets a key stand for the button with that shortcut in the open case.
function withKey(node, key, onKey) {
  node.ariaKeyShortcuts = key;
  node.append(element("kbd", "", key));
  keys[key] = ({ repeat }) => {
    const target = document.querySelector(`#case [aria-keyshortcuts="${key}"]`);
    if (!target?.checkVisibility()) return false;
    if (!repeat) onKey(target);
  };
  return node;
}

// A button whose key presses it. It must only open something, and save nothing.
function openButton(key, className, act, text) {
  return withKey(actButton(className, act, text), key, (target) => target.click());
}

// A button that saves. Its key only chooses it, and Ctrl+Enter confirms, so no stray typing saves.
function saveButton(key, className, act, text) {
  return withKey(actButton(className, act, text), key, (target) => {
    unchoose();
    target.classList.add("chosen");
    target.querySelector("kbd").textContent = "Ctrl+Enter";
    target.parentNode.querySelector("textarea")?.focus();
  });
}

function unchoose() {
  const chosen = document.querySelector("button.chosen");
  if (!chosen) return;
  chosen.classList.remove("chosen");
  chosen.querySelector("kbd").textContent = chosen.ariaKeyShortcuts;
}

const isConfirmation = (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && !event.repeat;

function confirmChoices() {
  document.addEventListener("keydown", (event) => {
    if (document.querySelector("dialog[open]")) return;
    const chosen = document.querySelector("button.chosen");
    if (chosen && isConfirmation(event)) {
      event.preventDefault();
      unchoose();
      chosen.click();
    } else if (chosen && event.key === "Escape") {
      event.stopImmediatePropagation();
      event.target.blur();
      unchoose();
    }
  });
}

// This tab's acts, the latest last. The server holds what takes each one back.
const undoing = {
  button: Object.assign(button("", (event) => event.detail < 2 && undoing.undoLast(), "Undo"), { id: "undo" }),
  // The page sets this, to draw itself again. It is given the case that the act was on.
  after: async () => {},

  get acts() {
    return remembered.get(`acts.${token}`) ?? [];
  },
  set acts(acts) {
    remembered.set(`acts.${token}`, acts.slice(-100));
    this.button.hidden = !acts.length;
    this.button.title = `Undo ${acts.at(-1)?.words}`;
  },
  offer() {
    this.acts = this.acts;
    byId("menu").append(this.button);
  },
  // Says what was done, beside a way to take it back.
  record(act, ...content) {
    this.acts = [...this.acts, act];
    say("good", content, " ", button("quiet", (event) => event.detail < 2 && this.undoLast(), "Undo"));
  },
  async undoLast() {
    const act = this.acts.at(-1);
    if (!act) return;
    this.acts = this.acts.slice(0, -1);
    fill(notice);
    try {
      await post("undo", { undo: act.key });
      if (act.note) remembered.set(`note.${act.case}`, act.note);
      await this.after(act.case);
      say("good", `Undone: ${act.words}.`);
    } catch (error) {
      say("bad", `Could not undo ${act.words}: ${error.message}`);
    }
  },
};

// A form over the page. `submit` returns true once its work is done, and an error leaves the form open.
// Closing it keeps what was typed, which is the caller's to remember. `discard` forgets that.
function openDialog({ title, content, status, submit, discard }) {
  const problem = Object.assign(element("p", "bad"), { role: "alert" });
  const label = element("span", "", "Save");
  const forget = () => {
    if (!confirm("Discard what you have typed in this form?")) return;
    discard();
    dialog.close();
  };
  const foot = element("div", "foot", status, problem,
    element("button", "primary", label, element("kbd", "", "Ctrl+Enter")),
    button("", () => dialog.close(), "Close", element("kbd", "", "Esc")),
    button("quiet", forget, "Discard my changes"));
  const form = element("form", "", element("h2", "", title), content, foot);
  const dialog = element("dialog", "", form);
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (form.ariaBusy) return;
    form.ariaBusy = "true";
    problem.textContent = "";
    try {
      if (await submit()) dialog.close();
    } catch (error) {
      problem.textContent = error.message;
    }
    form.ariaBusy = null;
  });
  // A double click on "Try it" must not go on to save.
  foot.addEventListener("click", (event) => event.detail > 1 && event.preventDefault());
  dialog.addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    if (isConfirmation(event)) {
      event.preventDefault();
      event.stopPropagation();
      form.requestSubmit();
    } else if (event.target.matches("input")) {
      event.preventDefault();
    }
  });
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return { form, label };
}
