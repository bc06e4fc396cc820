// A stored run: its trials can become cases, and its checks' verdicts can be marked.

// Fetches a case that the page had no room for.
class RunList extends CaseList {
  view(entry, now) {
    if (entry && !entry.cut) return super.view(entry, now);
    const name = now.get("case");
    get("case", { run: site.run, case: name }).then((whole) => {
      this.byId.set(name, Object.assign(entry ?? {}, whole, { cut: false, searched: undefined }));
      this.drawnCase = undefined;
      route.draw();
    }, (error) => say("bad", error.message));
    return element("p", "dim", "Loading…");
  }
}

const samePerson = (one, other) => squeeze(one.trim()).toLowerCase() === squeeze(other.trim()).toLowerCase();

function showMarks() {
  for (const node of document.querySelectorAll(".verdict")) node.show?.();
}

async function refreshMarks() {
  site.labels = await get("marks", { run: site.run });
  showMarks();
}

function verdictButtons(check, { entry, trial }) {
  const which = { run: site.run, case: entry.id, trial: trial.number, turn: check.turn, check: check.name };
  const marks = () => site.labels.filter((label) => Object.entries(which).every(([key, value]) => label[key] === value));
  const isMine = (label) => samePerson(label.reviewer, reviewer.value);

  // Pressing the choice that is already made removes the mark.
  const mark = async (chosen) => {
    const right = marks().find(isMine)?.right === chosen ? null : chosen;
    try {
      const saved = await post("mark", { ...which, right });
      await refreshMarks();
      let said = `Saved in ${saved.file}, for \`goldgate judge calibrate --check ${check.name}\`.`;
      if (right === null) said = `Your mark is removed from ${saved.file}.`;
      undoing.record({ key: saved.undo, words: `your mark on ${check.name} of ${entry.id}` }, said);
    } catch (error) {
      say("bad", error.message);
    }
  };
  // The keys are for the check that explains the trial. Tab reaches the others.
  const hasKeys = check === (trial.checks.find((each) => !each.passed) ?? trial.checks[0]);
  const choice = (key, tone, text, right) => {
    const act = () => mark(right);
    const node = hasKeys ? saveButton(key, `chip ${tone}`, act, text) : actButton(`chip ${tone}`, act, text);
    node.title = `The verdict of ${check.name} is ${text.toLowerCase()}`;
    return node;
  };
  const right = choice("y", "good", "Right", true);
  const wrong = choice("n", "bad", "Wrong", false);
  const others = element("span", "dim");
  const node = element("span", "verdict small", others, element("span", "dim", "Verdict:"), right, wrong);
  node.show = () => {
    const all = marks();
    right.ariaPressed = String(all.find(isMine)?.right === true);
    wrong.ariaPressed = String(all.find(isMine)?.right === false);
    const words = all.filter((label) => !isMine(label)).map((label) => `${label.reviewer}: ${label.right ? "right" : "wrong"}`);
    const isDisputed = new Set(all.map((label) => label.right)).size > 1;
    fill(others, isDisputed && [element("b", "warn", "Reviewers disagree, so this verdict is not counted."), " "], words.join(", "));
  };
  node.show();
  return node;
}

// One line of the proof: how the new case grades a stored reply, and whether that is what it should do.
function outcomeView(subject, { status, reason }, wanted) {
  const verb = { pass: "passes on", fail: "fails on", unknown: "cannot grade" }[status];
  const isAsWanted = status === wanted;
  return element("div", "",
    element("b", isAsWanted ? "good" : "bad", `${isAsWanted ? "✓" : "✗"} The new case ${verb} ${subject}.`), " ",
    element("div", "dim small", reason));
}

async function makeCase({ entry, trial }) {
  const which = { run: site.run, case: entry.id, trial: trial.number };
  const start = await post("start", which).catch((error) => say("bad", error.message));
  if (!start || document.querySelector("dialog[open]")) return;

  // A failed trial is wrong. Of any other, only the person can say.
  const radio = (text) => {
    const input = Object.assign(element("input"), { type: "radio", name: "judgement", required: true });
    return { input, node: element("label", "tick", input, text) };
  };
  const saysWrong = radio("This reply is wrong. I will add a check that catches it.");
  const saysRight = radio("This reply is right. The case should keep it so.");
  const goodIsWrong = tickBox(false, "That reply is wrong too, so save the case anyway");
  goodIsWrong.node.hidden = true;

  const editor = new Editor(`new.${site.run}.${entry.id}.${trial.number}`);
  const requireAnswer = button("", () => {
    const box = editor.boxOf(start.answer);
    if (box) return editor.setRemoved(box, false);
    editor.addCheck(start.answer);
    announce(editor.node);
  }, "Require this answer");
  const canRequire = Boolean(start.answer) && !start.form.sections.at(-1).checks.some((field) => nameOf(field) === nameOf(start.answer));
  requireAnswer.hidden = !(canRequire && start.good);
  const own = replyView(start.failed ? "This trial, which failed" : "This trial", { ...start.trial, error: trial.error });
  own.classList.toggle("failed", start.failed);
  const good = start.good && replyView(`A good reply, from ${start.good.source}`, start.good);
  (good || own).append(requireAnswer);
  const replies = [element("div", "replies", own, good), !start.failed && element("div", "judgement", saysWrong.node, saysRight.node)];
  editor.show(start.form, { offered: start.checks, replies, turned: start.turned, fixedMessages: true });

  // The button tries the case, and saves only a case whose proof is in view.
  const proof = Object.assign(element("div", "proof"), { role: "status" });
  const asked = () => ({ ...which, edits: editor.edits(), is_right: saysRight.input.checked, good_is_wrong: goodIsWrong.read() });
  let proven;
  const isProven = () => proven === JSON.stringify(asked());
  const showStep = () => {
    dialog.label.textContent = isProven() ? "Save" : "Try it";
    if (!start.failed) requireAnswer.hidden = !(canRequire && saysRight.input.checked);
  };
  const tryIt = async () => {
    const request = asked();
    fill(proof, element("span", "dim", "Grading the stored replies…"));
    const tried = await post("try", request).finally(() => fill(proof));
    if (JSON.stringify(request) !== JSON.stringify(asked())) return;
    fill(proof, outcomeView("this trial", tried.trial, request.is_right ? "pass" : "fail"),
      tried.good && outcomeView("the good reply", tried.good, "pass"),
      !tried.good && !request.is_right && element("div", "dim", "No good reply is known, so only a run can show that a mended agent passes it."));
    goodIsWrong.node.hidden = !tried.good || tried.good.status === "pass";
    if (tried.objection) throw new Error(`It cannot be saved yet: ${tried.objection}.`);
    proven = JSON.stringify(request);
    showStep();
  };
  const submit = async () => {
    if (!isProven()) return tryIt();
    const saved = await post("add", asked());
    editor.forget();
    const address = served("/review") + route.to({ case: saved.case });
    undoing.record({ key: saved.undo, words: `the new case ${saved.case}` }, "Added ", link("", address, saved.case), ` to ${saved.file}.`);
    return true;
  };
  const introduction = "The new case has this trial's messages and checks. It is pending until another person approves it.";
  const dialog = openDialog({
    title: `A new case from ${entry.id}, trial ${trial.number}`,
    content: [element("p", "dim", introduction), editor.node],
    status: [proof, goodIsWrong.node],
    submit,
    discard: () => editor.forget(),
  });
  dialog.form.addEventListener("input", () => {
    proven = undefined;
    fill(proof);
    showStep();
  });
  showStep();
  // Nothing that typing could change has the keyboard at first.
  dialog.form.tabIndex = -1;
  dialog.form.focus({ preventScroll: true });
  dialog.form.parentNode.scrollTop = 0;
  if (start.failed) dialog.form.requestSubmit();
}

function offerTrialActions() {
  actions.check = verdictButtons;
  actions.trial = (column) => openButton("c", "quiet", () => makeCase(column), "Make a case of it");
  undoing.after = refreshMarks;
  reviewer.addEventListener("input", showMarks);
  keepAsking(() => document.querySelector(".verdict") && refreshMarks(), 2000);
}
