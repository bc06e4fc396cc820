// Trials side by side, turn by turn. The fields are those that reports/html_cases.py writes.

const STATES = { pass: ["good", "✓"], fail: ["bad", "✗"], ungraded: ["warn", "?"] };
const SPEAKERS = { system: "System", user: "User", assistant: "Agent", calls: "Tool calls", tool: "Tool result" };
const MOST_COLUMNS = 3;
const LONG = { characters: 1500, lines: 18 };

// What a server's page adds to a check and to a trial.
const actions = { check() {}, trial() {} };

function showScore(score) {
  if (score === undefined) return "-";
  const short = score.toFixed(2);
  return score % 1 && +short % 1 === 0 ? String(+score.toFixed(6)) : short;
}

function statePill(state) {
  return state && element("span", `pill ${STATES[state][0]}`, state);
}

// A text in full. A long one scrolls in its box until it is opened.
function textBox(className, text, other) {
  if (!text) return element("div", "text dim", "(empty)");
  const box = element("div", `text ${className}`);
  for (const node of withChangesMarked(text, other)) box.append(node);
  if (text.length < LONG.characters && text.split("\n").length < LONG.lines) return box;
  box.classList.add("folded");
  box.tabIndex = 0;
  const label = `Show all ${counted(text.length, "character")}`;
  const toggle = button("quiet", () => {
    toggle.textContent = box.classList.toggle("folded") ? label : "Show less";
  }, label);
  return [box, toggle];
}

// Long texts that stand side by side start at the first place where they differ.
function scrollToChanges(view) {
  for (const row of view.querySelectorAll(".row")) {
    for (const kind of ["assistant", "aside"]) {
      const boxes = [...row.querySelectorAll(`.${kind} .folded`)];
      const [first] = boxes.flatMap((box) => box.querySelector("mark") ?? []);
      for (const box of first ? boxes : []) box.scrollTop = (box.querySelector("mark") ?? first).offsetTop - 66;
    }
  }
}

function folded(title, content, open = false) {
  return Object.assign(element("details", "", element("summary", "", title), content), { open });
}

// Of a long context, only the last messages are in view.
function withContextFolded(messages) {
  const earlier = messages.length > 4 ? messages.slice(0, -2) : [];
  const fold = element("div", "context", folded(counted(earlier.length, "earlier message"), earlier));
  return [earlier.length > 0 && fold, messages.slice(earlier.length)];
}

function toolBody(step, twin, isCompared) {
  const parts = [element("div", "speaker", "Tool ", element("b", "mono", step.name), " ",
    isCompared && !twin && element("span", "pill warn", "only here"))];
  if (step.text !== "{}") parts.push(textBox("mono", step.text, twin?.text));
  if (step.doubt) parts.push(element("div", "small warn", `Its arguments are in doubt: ${step.doubt}`));
  if (step.error) parts.push(element("div", "result bad", textBox("mono", `Error: ${step.error}`)));
  if (step.result) {
    const start = squeeze(step.result.slice(0, 400));
    let result = textBox("mono", step.result, twin?.result);
    if (step.result.length >= 160 || start !== step.result) result = folded(element("span", "mono dim", start), result);
    parts.push(element("div", "result", result));
  }
  return parts;
}

function documentsBody({ documents }) {
  const items = documents.map(([id, text]) => element("li", "", text
    ? folded([element("b", "", id), " ", element("span", "dim", text.slice(0, 200))], textBox("", text))
    : element("b", "", id)));
  return [element("div", "speaker", `Retrieved ${counted(items.length, "document")}`), element("ol", "", items)];
}

function stepView(step, { twin, isCompared, failed } = {}) {
  let body;
  if (step.kind === "tool") {
    body = toolBody(step, twin, isCompared);
  } else if (step.kind === "documents") {
    body = documentsBody(step);
  } else {
    const speaker = element("div", "speaker", SPEAKERS[step.speaker ?? step.kind]);
    body = [speaker, textBox(step.json ? "mono" : "", step.text, twin?.text)];
  }
  return element("div", `step ${step.kind}${failed ? " failed" : ""}`, body);
}

// A check in doubt saw nothing wrong, so it marks no step.
const foundFault = (check) => !check.passed && !check.inDoubt;

function checkView(check, column) {
  let [tone, sign, className] = [...STATES.pass, "check"];
  if (check.inDoubt) [tone, sign, className] = [...STATES.ungraded, "check doubt"];
  else if (!check.passed) [tone, sign, className] = [...STATES.fail, "check failed"];
  const said = check.reason ?? (check.passed ? "" : "failed");
  let reason = element("span", check.passed ? "dim" : "", said);
  if (column.entry?.isTest && said) reason = textBox("mono", said);
  return element("div", className,
    element("div", "",
      element("b", tone, `${sign} ${check.name}`, check.inDoubt && " is in doubt:"), " ", reason,
      check.score && element("span", "dim", ` (score ${showScore(check.score)})`)),
    column.trial.number && !column.isReference && actions.check(check, column));
}

// Maps each step of a turn to the step that stands in its place in another trial. No step is used twice.
function twinsOf(ours, theirs) {
  const twins = new Map();
  const free = new Set(theirs);
  const pair = (steps, keyOf, fromEnd) => {
    const candidates = Map.groupBy(free, keyOf);
    for (const step of steps.filter((each) => !twins.has(each))) {
      const alike = candidates.get(keyOf(step)) ?? [];
      const twin = fromEnd ? alike.pop() : alike.shift();
      if (free.delete(twin)) twins.set(step, twin);
    }
  };
  // Calls that are the same in all ways pair first, so that one call more leaves the others alone.
  const calls = ours.filter((step) => step.kind === "tool");
  for (const parts of [["name", "text", "result", "error"], ["name", "text"], ["name"]]) {
    pair(calls, (step) => JSON.stringify(parts.map((part) => step[part])), false);
  }
  // Messages pair from the end, so that the two outputs meet.
  pair(ours.filter((step) => step.kind !== "tool").reverse(), (step) => step.kind, true);
  return twins;
}

const stepsIn = (trial, turn) => trial.steps.filter((step) => step.turn === turn);
const lastTurnOf = (trial) => trial.steps.at(-1)?.turn ?? 0;

// A check stands under the first step that it names, or else at the end of its turn or of the trial.
const turnOf = (check, trial) => trial.steps[check.at?.[0]]?.turn ?? check.turn;

function errorView({ error, state }) {
  if (!error) return null;
  const [className, title] = state === "fail" ? ["failed", "Error"] : ["ungraded", "Not graded"];
  return element("div", `step ${className}`, element("div", "speaker", title), textBox("mono", error));
}

function turnCell(column, other, turn, skipped) {
  const { trial } = column;
  const { steps, checks = [] } = trial;
  if (turn > trial.stoppedIn) return element("div", "dim small", "Not reached.");
  const twins = twinsOf(stepsIn(trial, turn), other ? stepsIn(other.trial, turn) : []);
  const isCompared = other && !other.trial.partial;
  const places = [...steps.keys()].filter((at) => steps[at].turn === turn).slice(skipped);
  const thought = trial.reasoning?.[turn - 1];
  return [
    thought && element("div", "step aside", folded("Reasoning", textBox("", thought))),
    places.map((at) => {
      const failed = checks.some((check) => foundFault(check) && check.at?.includes(at));
      return [
        stepView(steps[at], { twin: twins.get(steps[at]), isCompared, failed }),
        checks.filter((check) => check.at?.[0] === at).map((check) => checkView(check, column)),
      ];
    }),
    checks.filter((check) => !check.at && check.turn === turn).map((check) => checkView(check, column)),
    turn === trial.stoppedIn && errorView(trial),
  ];
}

// A unified diff, with its lines coloured.
function changesView(diff) {
  const tones = { "+": "good", "-": "bad", "@": "dim" };
  const lines = diff.split("\n").map((line) => element("span", tones[line[0]], `${line}\n`));
  return Object.assign(element("div", "text mono folded", [lines]), { tabIndex: 0 });
}

function endCell(column, other) {
  const { trial } = column;
  const { final, changes, printed, checks = [] } = trial;
  const isOpen = [trial.state, other?.trial.state].includes("fail");
  const last = checks.filter((check) => !turnOf(check, trial));
  const fails = (name) => last.some((check) => check.name === name && foundFault(check));
  const aside = (title, content, failed) =>
    element("div", `step aside${failed ? " failed" : ""}`, folded(title, content, isOpen));
  return [
    !trial.stoppedIn && errorView(trial),
    changes && aside("Changes to the workspace", changesView(changes), fails("command_passes")),
    final && aside("Final state", textBox("mono", final, other?.trial.final), fails("final_state")),
    last.map((check) => checkView(check, column)),
    printed && aside("Captured output", textBox("mono", printed, other?.trial.printed), false),
  ];
}

function failsIn(trial, turn) {
  if (trial.stoppedIn === turn && trial.state === "fail") return true;
  return (trial.checks ?? []).filter(foundFault).some((check) =>
    check.turn === turn || check.at?.some((at) => trial.steps[at].turn === turn));
}

// The first step that failed in a trial other than the baseline's, or else the first check that did not pass.
function firstFailure(view) {
  return view.querySelector(".cell:not(.reference) :is(.step.failed, .check.failed)")
    ?? view.querySelector(".cell:not(.reference) :is(.check.doubt, .step.ungraded)");
}

// Brings the failure into view, unless it is there with the line under it.
function jumpToFailure(view) {
  const failure = firstFailure(view);
  if (!failure) return;
  const { top, height } = failure.getBoundingClientRect();
  if (top < 0 || top + Math.min(height + 60, innerHeight / 2) > innerHeight) scrollBy(0, top - innerHeight / 3);
}

// The steps that open the turn alike in every column. They are shown once.
function sharedOpening(turns) {
  const isShared = (step, at) => step.kind !== "tool" && step.kind !== "documents"
    && turns.every((steps) => steps[at]?.kind === step.kind && steps[at].text === step.text);
  const unshared = turns[0].findIndex((step, at) => !isShared(step, at));
  const alike = unshared < 0 ? turns[0] : turns[0].slice(0, unshared);
  // What the agent said stays in its column, where a check may mark it.
  const asked = alike.findIndex((step) => step.kind === "assistant" && !step.given);
  return asked < 0 ? alike : alike.slice(0, asked);
}

// Of a trial that is known by one answer, turn 0 is the last turn of the trials beside it.
function withAnswersPlaced(columns) {
  const last = Math.max(1, ...columns.map(({ trial }) => lastTurnOf(trial)));
  return columns.map((column) => {
    if (!column.trial.partial) return column;
    const steps = column.trial.steps.map((step) => ({ ...step, turn: step.turn || last }));
    return { ...column, trial: { ...column.trial, steps } };
  });
}

function headCell(column) {
  const { state, score, facts, partial } = column.trial;
  return [
    element("div", "", element("b", "", column.title), " ", statePill(state), " ", score % 1 ? `score ${showScore(score)}` : ""),
    element("div", "dim small", facts, partial && state && "Only its last answer was kept."),
    !column.isReference && !partial && actions.trial(column),
  ];
}

// Each column is a title and a trial. The others are compared with the first, and it with the second.
function transcripts(given) {
  const columns = withAnswersPlaced(given);
  const row = (className, cellOf) => {
    const cells = columns.map((column, at) => {
      const [tone] = STATES[column.trial.state ?? "pass"];
      const cell = element("div", `cell verdict-${tone}`, cellOf(column, columns[at ? 0 : 1]));
      cell.classList.toggle("reference", Boolean(column.isReference));
      cell.dataset.title = column.title;
      return cell;
    });
    return cells.some((cell) => cell.firstChild) && element("div", `row ${className}`, cells);
  };
  const whole = columns.filter(({ trial }) => !trial.partial);
  const lastTurn = Math.max(0, ...columns.map(({ trial }) => lastTurnOf(trial)));
  const turnView = (turn) => {
    const openings = whole.map(({ trial }) => stepsIn(trial, turn)).filter((steps) => steps.length);
    const shared = openings.length ? sharedOpening(openings) : [];
    const failed = whole.some(({ trial, isReference }) => !isReference && failsIn(trial, turn));
    return [
      lastTurn > 1 && element("h3", failed ? "turn bad" : "turn", `Turn ${turn}`, failed && " failed"),
      withContextFolded(shared.map((step) => stepView(step))),
      row("", (column, other) => turnCell(column, other, turn, column.trial.partial ? 0 : shared.length)),
    ];
  };
  const turns = Array.from({ length: lastTurn }, (_, index) => turnView(index + 1));
  const className = columns.length > 1 ? "transcripts several" : "transcripts";
  const view = element("div", className, row("heads", headCell), turns, row("", endCell));
  view.classList.toggle("wrapped", columns.length > MOST_COLUMNS);
  view.style.setProperty("--columns", Math.min(columns.length, MOST_COLUMNS));
  return element("div", "transcripts-frame", view);
}
