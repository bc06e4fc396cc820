// A stored run: its trials can become cases, and its checks' verdicts can be marked.

// Fetches a case that the page had no room for.
class RunList extends CaseList {
  view(entry, now) {
    if (entry && !entry.cut) return super.view(entry, now);
    const name = now.get("case");
    ask(served("/api/case", { run: site.run, case: name })).then(async (response) => {
      const whole = await response.json();
      this.byId.set(name, Object.assign(entry ?? {}, whole, { cut: false, searched: undefined }));
      this.drawnCase = undefined;
      route.draw();
    }, (error) => say("bad", error.message));
    return element("p", "dim", "Loading…");
  }
}

function verdictButtons(check, { entry, trial }) {
  const which = { run: site.run, case: entry.id, trial: trial.number, turn: check.turn, check: check.name };
  const isThis = (label) => Object.entries(which).every(([key, value]) => label[key] === value);
  const isMine = (label) => isThis(label) && label.reviewer.toLowerCase() === reviewer.value.trim().toLowerCase();
  const others = element("span", "dim");
  const show = () => {
    const right = site.labels.find(isMine)?.right;
    buttons.forEach((node, at) => (node.ariaPressed = String(right === !at)));
    others.textContent = site.labels.filter((label) => isThis(label) && !isMine(label))
      .map((label) => `${label.reviewer}: ${label.right ? "right" : "wrong"}`).join(", ");
  };
  const mark = async (chosen) => {
    const right = site.labels.find(isMine)?.right === chosen ? null : chosen;
    const saved = await post("mark", { ...which, right }).catch((error) => say("bad", error.message));
    if (!saved) return;
    site.labels = site.labels.filter((label) => !isMine(label));
    if (right !== null) site.labels.push({ ...which, right, reviewer: reviewer.value.trim() });
    say("good", right === null ? `Your mark is removed from ${saved.file}.`
      : `Saved in ${saved.file}, for \`goldgate judge calibrate --check ${check.name}\`.`);
    show();
  };
  // The keys are for the check that explains the trial. Tab reaches the others.
  const isFirst = check === (trial.checks.find((each) => !each.passed) ?? trial.checks[0]);
  const buttons = [["y", "good", "Right", true], ["n", "bad", "Wrong", false]].map(([key, tone, text, right]) => {
    const node = isFirst ? keyed(key, `chip ${tone}`, () => mark(right), text) : button(`chip ${tone}`, () => mark(right), text);
    return Object.assign(node, { title: `The verdict of ${check.name} is ${text.toLowerCase()}` });
  });
  show();
  return element("span", "verdict small", others, element("span", "dim", "Verdict:"), buttons);
}

function makeCase({ entry, trial }) {
  const last = trial.steps.at(-1);
  const said = last?.kind === "assistant" ? last.text : undefined;
  const output = Object.assign(element("textarea"), { value: said ?? "", required: true });
  const proposed = output.value;
  const content = [
    element("p", "dim", "The new case has this trial's input. It is pending until another person approves it."),
    element("label", "field", element("b", "", "The right answer"), output),
  ];
  openDialog(`A new case from ${entry.id}`, content, async () => {
    const fields = { run: site.run, case: entry.id, trial: trial.number };
    const saved = await post("add", { ...fields, output: output.value === proposed ? null : output.value });
    say("good", "Added ", link("", served("/review") + route.to({ case: saved.case }), saved.case), ` to ${saved.file}.`);
  });
}

function offerTrialActions() {
  actions.check = verdictButtons;
  actions.trial = (column) => keyed("c", "quiet", () => makeCase(column), "Make a case of it");
}
