// One case, opened.

const CONTROL = {
  change: ["bad", "Control run: the baseline's commit still passes, so the change is the cause."],
  both: ["warn", "Control run: the baseline's commit now fails too."],
  unclear: ["warn", "Control run: it is unclear whether the baseline's commit still passes."],
};

function part(title, ...content) {
  return element("div", "part", element("h3", "", title), content);
}

function fields(rows) {
  const items = rows.map(([label, value]) => [element("dt", "", label), element("dd", "", value)]);
  return element("dl", "fields", items);
}

function labelLinks(labels = {}) {
  return element("p", "names small", Object.entries(labels).map(([field, value]) =>
    link("", route.to({ [`by.${field}`]: value }), element("span", "dim", `${field} `), value)));
}

// Every trial that can be shown. The key of one is its side's number, a dot and its own.
function columnsOf(entry, head) {
  const columns = [];
  const { reference } = entry;
  if (reference) columns.push({ key: "0", title: reference.title, trial: reference, isReference: true, usual: true });
  for (const [at, side] of entry.sides.entries()) {
    for (const [index, trial] of (side?.trials ?? []).entries()) {
      // A trial that repeats another's steps has that one's index in their place.
      const steps = Array.isArray(trial.steps) ? trial.steps : side.trials[trial.steps].steps;
      let title = head.sides?.[at] ?? `Trial ${trial.number}`;
      if (head.sides && side.trials.length > 1) title += `, trial ${trial.number}`;
      const key = `${at + 1}.${trial.number}`;
      columns.push({ key, title, entry, side: at, trial: { ...trial, steps }, usual: index === side.shown });
    }
  }
  return columns;
}

function trialPicker(columns, chosen, head) {
  const chip = (column) => {
    const isOn = chosen.includes(column);
    const next = columns.filter((each) => (each === column ? !isOn : chosen.includes(each)));
    const choose = () => next.length && route.go(route.with({ trials: next.map(({ key }) => key).join(" ") }));
    const [tone, sign] = STATES[column.trial.state] ?? [];
    const node = button(`chip ${tone ?? ""}`, choose, column.isReference ? column.title : `${sign} ${column.trial.number}`);
    Object.assign(node, { id: `trial-${column.key}`, ariaPressed: String(isOn), title: column.title });
    return node;
  };
  const groups = [...Map.groupBy(columns, (column) => column.side)].map(([side, members]) =>
    element("span", "side", head.sides?.[side] && element("span", "dim", head.sides[side]), members.map(chip)));
  return element("div", "picker", element("span", "dim", "Side by side:"), groups);
}

const NO_EARLIER_OUTPUT = "The baseline kept no output of this case, so there is nothing to set beside it. "
  + "`goldgate baseline update --outputs` keeps one.";

function remarksOf(entry, head) {
  if (!head.sides) return element("b", head.tones[entry.standing], entry.sides[0].remark);
  return entry.sides.map((side, at) => element("span", "",
    element("b", "", head.sides[at]), " ", side ? `score ${showScore(side.score)}` : "not run",
    side && !side.trials && !entry.cut && element("span", "dim", " (no output was kept)")));
}

// A case that is past the page's limit has only what its row shows.
function cutView(entry, head) {
  let rest = "Loading the rest…";
  if (!head.site) {
    rest = `A page holds ${head.limits.megabytes} MB of transcripts, and this one is past that. `
      + "`goldgate view --serve` and the JSON report have it in full.";
  }
  return [fields([["input", entry.input], ...entry.sides.map((side) => ["output", side?.output])]), element("p", "warn", rest)];
}

function touchedView({ why, diff }) {
  return part("Not replayed", element("p", "", `It could not be replayed: ${why}.`),
    diff && element("div", "step aside request", changesView(diff)));
}

function caseView(entry, head, now) {
  const columns = columnsOf(entry, head);
  const asked = now.get("trials")?.split(" ") ?? [];
  let chosen = columns.filter(({ key }) => asked.includes(key));
  if (!chosen.length) chosen = columns.filter(({ usual }) => usual);
  const unaccepted = (head.loosened ?? []).filter((change) => change.case === entry.id);
  return [
    element("p", "names", remarksOf(entry, head)),
    entry.control && element("p", ...CONTROL[entry.control]),
    unaccepted.map(({ what, name }) => element("p", "warn", `Awaits acceptance: ${what} (${name}).`)),
    labelLinks(entry.labels),
    entry.description && element("p", "", entry.description),
    entry.cut && cutView(entry, head),
    entry.user && part("Simulated user", fields(entry.user)),
    entry.expected && part("Expected", fields(entry.expected)),
    entry.asked && part("Input", textBox("", entry.asked)),
    entry.touched && touchedView(entry.touched),
    columns.length > (head.sides?.length === 2 ? 2 : 1) && trialPicker(columns, chosen, head),
    entry.noEarlierOutput && element("p", "dim small unkept", NO_EARLIER_OUTPUT),
    chosen.length > 0 && transcripts(chosen),
    entry.metadata && folded("Metadata", textBox("mono", entry.metadata)),
    entry.rerun && part("Rerun", addCopyButton(element("div", "code", element("pre", "", entry.rerun)))),
  ];
}
