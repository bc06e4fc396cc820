// The cases that wait for a decision. The fields are those that viewer/review.py writes.

const WAITING = ["proposed", "pending"];
const MEANINGS = {
  must_mention: "The reply must say each of these",
  must_not_mention: "The reply must say none of these",
  answers: "The reply must give one of these answers",
  equals: "The reply must be exactly this",
  similar: "The reply must mean the same as this",
  reference: "A judge must find that the reply agrees with this",
  rubric: "A judge must find this true of the reply",
  decision: "The decision must be",
  number: "The number in the reply must be",
  regex: "The reply must match this pattern",
  json: "The reply must have these fields",
  tools: "The agent must use its tools like this",
};
const HINTS = { lines: "One on each line.", json: "In JSON." };

function checkTitle(name, isTurned) {
  const title = MEANINGS[name] ? [element("b", "", MEANINGS[name]), " ", element("span", "dim mono", name)] : element("b", "mono", name);
  return element("span", "", title, isTurned && element("b", "warn", " (this check must fail)"));
}

function sectionView(section, entry, isLast) {
  const message = ({ name, text, kind }) => stepView({
    kind: ["user", "assistant"].includes(name) ? name : "system",
    speaker: Object.hasOwn(SPEAKERS, name) ? name : "system",
    text,
    json: kind === "json",
  });
  const check = ({ name, text, kind }) => element("div", "step wanted", checkTitle(name, entry.turned?.includes(name)),
    kind === "lines" ? element("ul", "", text.split("\n").map((line) => element("li", "", line)))
      : textBox(kind === "json" ? "mono" : "", text));
  const checks = [...section.checks, ...(isLast && entry.shared || []).map(([name, text]) => ({ name, text }))];
  const content = [withContextFolded(section.messages.map(message)), isLast && loggedView(entry.logged), checks.map(check)];
  return content.flat(Infinity).some(Boolean) && [section.title && element("h3", "turn", section.title), content];
}

function loggedView(logged) {
  return logged && element("div", "step assistant",
    element("div", "speaker", "What the log shows. It may be wrong."),
    logged.tools && element("div", "small", "Called ", element("span", "mono", logged.tools.join(", "))),
    logged.output && textBox("", logged.output),
    logged.error && textBox("mono bad", logged.error));
}

// Returns the form's nodes, and what gives the edits that were made in it.
function editor({ sections, labels }, kinds) {
  const boxes = [];
  const box = (field, title, { tag = "textarea", isCheck = false, isNew = false } = {}) => {
    const input = Object.assign(element(tag, field.kind === "json" ? "mono" : ""), { value: field.text, required: isCheck });
    input.name = field.path.join(".");
    boxes.push({ field, input, first: isNew ? undefined : input.value });
    const label = element("label", "field", element("span", "", title, " ", element("span", "dim small", HINTS[field.kind])), input);
    const remove = () => {
      node.parentNode.querySelector("select").focus();
      node.remove();
    };
    const node = element("div", "edited", label, isCheck && button("quiet", remove, "Remove this check"));
    return node;
  };
  const ofSection = ({ title, messages, checks, path }) => {
    const names = [...Object.keys(MEANINGS), ...Object.keys(kinds).filter((name) => !MEANINGS[name])];
    const choice = element("select", "", names.map((name) => new Option(MEANINGS[name] ? `${MEANINGS[name]} (${name})` : name, name)));
    choice.ariaLabel = "The check to add";
    const add = () => {
      const field = { path: [...path, choice.value], text: "", kind: kinds[choice.value] };
      const named = () => group.elements.namedItem(field.path.join("."));
      if (!named()) adder.before(box(field, checkTitle(choice.value), { isCheck: true, isNew: true }));
      named().focus();
    };
    const adder = element("div", "controls", choice, button("", add, "Add this check"));
    const group = element("fieldset", "", title && element("legend", "", title),
      withContextFolded(messages.map((field) => box(field, element("b", "", SPEAKERS[field.name] ?? field.name)))),
      checks.map((field) => box(field, checkTitle(field.name), { isCheck: true })), adder);
    return group;
  };
  const nodes = [sections.map(ofSection), element("div", "labels", labels.map((field) => box(field, field.name, { tag: "input" })))];
  const edits = () => boxes.filter(({ input, first }) => (input.isConnected ? input.value !== first : first !== undefined))
    .map(({ field, input }) => ({ ...field, text: input.isConnected ? input.value : null }));
  return [nodes, edits];
}

class ReviewList extends CaseList {
  load() {
    super.load(site.queue, site.queue.entries);
    const first = this.entries.find((entry) => WAITING.includes(entry.standing));
    if (first && !location.hash) history.replaceState(null, "", route.to({ case: first.id }));
  }

  introduce() {
    const { head, entries } = this;
    const waiting = entries.filter((entry) => WAITING.includes(entry.standing)).length;
    const progress = Object.assign(element("progress"), { max: entries.length, value: entries.length - waiting });
    fill(byId("headline"), element("h1", "", "Review"),
      element("p", "dim", waiting ? `${counted(waiting, "case")} to go` : "No case waits for review."), entries.length > 0 && progress);
    byId("limits").textContent = `These are the first ${entries.length.toLocaleString("en")} of ${counted(head.total, "case")}. Reload for more once they are decided.`;
    byId("limits").hidden = head.total <= entries.length;
    if (!entries.length) fill(byId("overview"), element("section", "", "Cases come here from `goldgate golden add`, from `goldgate golden import --from logs`, and from a trial on a run's page."));
  }

  columns() {
    return [...this.firstColumns(), ["remark", "review", (entry) => entry.remark, (entry) => element("div", "clip dim", entry.remark)]];
  }

  texts({ id, description, metadata, note, form, logged }) {
    const fields = form.sections.flatMap(({ messages, checks }) => [...messages, ...checks]);
    return [id, description, metadata, note, fields.map(({ text }) => text), logged?.output, logged?.error, logged?.tools];
  }

  isListed() {
    return this.entries.length > 0;
  }

  view(entry) {
    if (!entry) return element("p", "warn", "No case of that name has a review.");
    const note = Object.assign(element("input"), { id: "note", placeholder: "A note on your decision (optional)", ariaLabel: "Note" });
    const { sections } = entry.form;
    const share = entry.logged?.conversations > 1 && `, and stands for ${counted(entry.logged.conversations, "conversation")}`;
    return [
      element("p", "", element("b", this.head.tones[entry.standing], entry.remark), share, entry.note && `: ${entry.note}`),
      labelLinks(entry.labels),
      entry.description && element("p", "", entry.description),
      element("div", "controls decision",
        keyed("a", "primary", () => this.decide(entry, "approved", note.value), "Approve"),
        keyed("e", "", () => this.edit(entry), "Edit"),
        keyed("r", "", () => this.decide(entry, "rejected", note.value), "Reject"), note),
      entry.destination && element("p", "dim small",
        `Git does not see this case yet. Approving writes its messages and checks to ${entry.destination}, so edit out anything personal first.`),
      entry.user && part("Simulated user", fields(entry.user)),
      sections.map((section) => sectionView(section, entry, section === sections.at(-1))),
      entry.metadata && folded("Metadata", textBox("mono", entry.metadata)),
      element("p", "dim small", entry.file),
    ];
  }

  // Saves a change to a case. Where that is refused, the page takes the cases as they are now.
  async save(entry, action, fields) {
    try {
      const saved = await post(action, { case: entry.key, seen: entry.revision, ...fields });
      for (const key of Object.keys(entry)) if (key !== "rank") delete entry[key];
      Object.assign(entry, saved);
    } catch (error) {
      await thisPageAgain().then((page) => {
        site.queue = readJson("page-data", page).site.queue;
        this.load();
      }, () => {});
      throw error;
    } finally {
      this.drawnList = this.drawnCase = undefined;
      this.introduce();
    }
  }

  async decide(entry, decision, note) {
    if (this.isSaving) return;
    this.isSaving = true;
    const at = this.matching.indexOf(entry);
    const later = [...this.matching.slice(at + 1), ...this.matching.slice(0, Math.max(0, at))];
    try {
      await this.save(entry, "decide", { decision, note });
      const next = later.find((each) => WAITING.includes(each.standing));
      route.go(next ? this.opened(next) : this.closed());
      say("good", link("", this.opened(entry), entry.id), ` is ${decision}.`);
    } catch (error) {
      route.draw();
      say("bad", error.message);
    }
    this.isSaving = false;
  }

  edit(entry) {
    if (this.isSaving) return; // The case that is shown is about to give way to the next.
    const [nodes, edits] = editor(entry.form, this.head.checks);
    openDialog(`Edit ${entry.id}`, nodes, async () => {
      await this.save(this.byId.get(entry.id) ?? entry, "edit", { seen: entry.revision, edits: edits() }).finally(() => route.draw());
      say("good", `Saved in ${this.byId.get(entry.id).file}.`);
    });
  }
}
