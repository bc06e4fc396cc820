// The cases that wait for a decision. The fields are those that viewer/review.py writes.

const WAITING = ["proposed", "pending"];
const LOGGED = "What the log shows. It may be wrong.";
// After a decision the next case takes its place. For this long, a click is taken for a slip.
const SETTLING_MS = 500;

function sectionView(section, entry, isLast) {
  const checkView = (field) =>
    element("div", "step wanted", checkTitle(field.name, entry.turned?.includes(field.name)), valueView(field));
  const checks = [...section.checks];
  if (isLast && entry.shared) checks.push(...entry.shared.map(([name, text]) => ({ name, text })));
  const content = [
    withContextFolded(section.messages.map(messageView)),
    isLast && entry.logged && replyView(LOGGED, entry.logged),
    checks.map(checkView),
  ];
  if (!content.flat(Infinity).some(Boolean)) return null;
  return [section.title && element("h3", "turn", section.title), content];
}

class ReviewList extends CaseList {
  load() {
    super.load(site.queue, site.queue.entries);
    const first = this.entries.find((entry) => WAITING.includes(entry.standing));
    if (first && !location.hash) history.replaceState(null, "", route.to({ case: first.id }));
    undoing.after = async (id) => {
      await this.refresh();
      this.drawnCase = undefined;
      route.go(this.byId.has(id) ? this.opened(this.byId.get(id)) : this.closed());
    };
    keepAsking(() => this.isSaving || this.refresh(), 2000);
  }

  // Takes in what anyone has saved since. The open case stays as it was read, under a warning.
  async refresh() {
    const asked = (this.refreshes = (this.refreshes ?? 0) + 1);
    const queue = await get("queue", { known: site.queue.stamp });
    // An answer may overtake an earlier one.
    if (!queue.entries || asked < this.refreshed) return;
    this.refreshed = asked;
    site.queue = queue;
    const drawnCase = this.drawnCase;
    super.load(queue, queue.entries);
    this.drawnCase = drawnCase;
    // The list takes an entry that is not the open one for a newly opened case, and would move the focus.
    this.open = this.byId.get(this.open?.id);
    route.draw();
    const warning = byId("changed");
    if (warning && this.open && this.open.revision !== warning.dataset.revision) {
      fill(warning, `This case has changed since you opened it: ${this.open.remark}. `,
        button("", () => this.redraw(), "Show it as it is now"));
    }
  }

  redraw() {
    this.drawnCase = undefined;
    route.draw();
  }

  introduce() {
    const { total, waiting, reviewers } = this.head;
    const progress = Object.assign(element("progress"), { max: total, value: total - waiting });
    const shares = reviewers.map(([name, decided]) => `${name} ${withCommas(decided)}`);
    fill(byId("headline"), element("h1", "", "Review"),
      element("p", "dim", waiting ? `${counted(waiting, "case")} to go` : "No case waits for review."),
      total > 0 && progress,
      shares.length > 0 && element("p", "dim small", `Decided by ${shares.join(", ")}`));
    const listed = this.entries.length;
    byId("limits").textContent = `These are the first ${withCommas(listed)} of ${counted(total, "case")}. More follow as they are decided.`;
    byId("limits").hidden = total <= listed;
    if (!listed) {
      fill(byId("overview"), element("section", "",
        "Cases come here from `goldgate golden add`, from `goldgate golden import --from logs`, and from a trial on a run's page."));
    }
  }

  columns() {
    const remark = (entry) => element("div", "clip dim", entry.remark);
    return [...this.firstColumns(), ["remark", "review", (entry) => entry.remark, remark]];
  }

  texts({ id, description, metadata, note, remark, form, logged }) {
    const texts = form.sections.flatMap(({ messages, checks }) => [...messages, ...checks]).map(({ text }) => text);
    return [id, description, metadata, note, remark, texts, logged?.output, logged?.error, logged?.tools];
  }

  isListed() {
    return this.entries.length > 0;
  }

  view(entry) {
    if (!entry) return element("p", "warn", "No case of that name has a review.");
    const { sections } = entry.form;
    const changed = Object.assign(element("p", "warn"), { id: "changed", role: "status" });
    changed.dataset.revision = entry.revision;
    const conversations = entry.logged?.conversations;
    return [
      element("p", "", element("b", this.head.tones[entry.standing], entry.remark),
        conversations > 1 && `. It stands for ${counted(conversations, "conversation")}.`),
      entry.note && element("p", "note", entry.note),
      labelLinks(entry.labels),
      entry.description && element("p", "", entry.description),
      changed,
      this.decisionBar(entry),
      remembered.get(`edit.${entry.id}`)?.length > 0
        && element("p", "warn small unsaved", "You have changes to this case that are not saved. Edit opens them."),
      entry.destination && element("p", "dim small",
        `Git does not see this case yet. Approving writes its messages and checks to ${entry.destination}, so edit out anything personal first.`),
      entry.fromLog && element("p", "dim small", "This case is from a log. Rejecting or reopening it takes it out of its file again."),
      entry.user && part("Simulated user", fields(entry.user)),
      sections.map((section) => sectionView(section, entry, section === sections.at(-1))),
      entry.metadata && folded("Metadata", textBox("mono", entry.metadata)),
      element("p", "dim small", entry.file),
    ];
  }

  decisionBar(entry) {
    const key = `note.${entry.id}`;
    const note = Object.assign(element("textarea"), {
      id: "note", rows: 1, value: remembered.get(key) ?? "", placeholder: "A note on your decision (optional)", ariaLabel: "Note",
    });
    note.addEventListener("input", () => remembered.set(key, note.value));
    const buttons = [
      saveButton("a", "primary", () => this.decide(entry, "approved", note.value), "Approve"),
      openButton("e", "", () => this.edit(entry), "Edit"),
      saveButton("r", "", () => this.decide(entry, "rejected", note.value), "Reject"),
    ];
    if (!WAITING.includes(entry.standing)) buttons.push(actButton("", () => this.reopen(entry), "Reopen"));
    const unsettledFor = (this.decidedAt ?? -Infinity) + SETTLING_MS - performance.now();
    if (unsettledFor > 0) {
      const setDisabled = (disabled) => buttons.forEach((node) => (node.disabled = disabled));
      setDisabled(true);
      setTimeout(setDisabled, unsettledFor, false);
    }
    return element("div", "controls decision", buttons, note);
  }

  // Saves an act on the case as it was shown. Whether or not that works, the page takes in the cases.
  async save(entry, action, fields) {
    this.isSaving = true;
    // Or else the list would hand the keyboard to the same control of whatever it draws next.
    if (byId("case").contains(document.activeElement)) byId("case").focus({ preventScroll: true });
    try {
      return await post(action, { case: entry.key, seen: entry.revision, ...fields });
    } finally {
      await this.refresh().catch(() => {});
      this.isSaving = false;
      this.drawnCase = undefined;
    }
  }

  async decide(entry, decision, note) {
    if (this.isSaving) return;
    if (decision === "approved" && remembered.get(`edit.${entry.id}`)?.length) {
      return say("warn", "Save or discard your changes to this case first. Edit opens them.");
    }
    const ids = this.matching.map(({ id }) => id);
    const at = ids.indexOf(entry.id);
    const later = [...ids.slice(at + 1), ...ids.slice(0, Math.max(0, at))];
    try {
      const saved = await this.save(entry, "decide", { decision, note });
      remembered.forget(`note.${entry.id}`);
      this.decidedAt = performance.now();
      const next = later.map((id) => this.byId.get(id)).find((each) => WAITING.includes(each?.standing));
      route.go(next ? this.opened(next) : this.closed());
      const words = `the ${decision === "approved" ? "approval" : "rejection"} of ${entry.id}`;
      undoing.record({ key: saved.undo, words, case: entry.id, note },
        link("", this.opened(entry), entry.id), ` is ${decision} by ${reviewer.value.trim()}.`);
    } catch (error) {
      this.decidedAt = performance.now();
      route.draw();
      say("bad", error.message);
    }
  }

  async reopen(entry) {
    if (this.isSaving) return;
    try {
      const saved = await this.save(entry, "reopen", {});
      undoing.record({ key: saved.undo, words: `the reopening of ${entry.id}`, case: entry.id }, `${entry.id} waits for review again.`);
    } catch (error) {
      say("bad", error.message);
    }
    route.draw();
  }

  edit(entry) {
    if (this.isSaving) return; // The case that is shown is about to give way to the next.
    const editor = new Editor(`edit.${entry.id}`);
    let shown;
    const show = (version) => {
      shown = version;
      const replies = shown.logged && replyView(LOGGED, shown.logged);
      editor.show(shown.form, { offered: this.head.checks, replies, turned: shown.turned });
    };
    const submit = async () => {
      let saved;
      try {
        saved = await this.save(shown, "edit", { edits: editor.edits() });
      } catch (error) {
        const current = this.byId.get(entry.id);
        if (!current || current.revision === shown.revision) throw error;
        show(current);
        editor.focus();
        throw new Error(`This case changed meanwhile: ${current.remark}. Your changes now stand on top of that. Look it over, and save again.`);
      }
      editor.forget();
      if (saved.revision !== shown.revision) {
        undoing.record({ key: saved.undo, words: `the edit of ${entry.id}`, case: entry.id }, `Saved in ${saved.file}.`);
      }
      return true;
    };
    show(entry);
    const { form } = openDialog({ title: `Edit ${entry.id}`, content: editor.node, submit, discard: () => editor.forget() });
    form.parentNode.addEventListener("close", () => {
      if (this.byId.get(entry.id)?.revision !== entry.revision) this.decidedAt = performance.now();
      this.redraw();
    });
    editor.focus();
  }
}
