// The top of the overview: what broke and why, by group.

const MOST_GROUPS = 8;
const MOST_NAMES = 6;
const MOST_CHANGES = 20;
const STRETCH = 240;

// A run's own groups, and then any other failures that are news, by their result.
function groupsOf(entries, head) {
  const groups = (head.groups ?? []).map(({ summary, size, first }, at) => {
    const members = entries.filter((entry) => entry.groups?.includes(at + 1));
    members.sort((a, b) => (b.id === first) - (a.id === first));
    return { summary, size, members, filter: { group: at + 1 } };
  });
  const isNews = ({ standing }) => standing === "better" || ["bad", "warn"].includes(head.tones[standing]);
  const others = entries.filter((entry) => !entry.groups && isNews(entry));
  for (const [word, members] of Map.groupBy(others, (entry) => entry.standing)) {
    const side = ["better", "worse"].includes(word) ? ` with ${head.sides[1]}` : "";
    const summary = { fail: "Failed" }[word] ?? word[0].toUpperCase() + word.slice(1) + side;
    groups.push({ summary, size: members.length, members, filter: { status: word }, isRest: true });
  }
  return groups.filter(({ members }) => members.length);
}

// A short stretch of each text, from just before the first place where any differs.
function stretches(texts) {
  const known = texts.filter(Boolean).map(squeeze);
  const [first] = known;
  let alike = 0;
  while (known.length > 1 && alike < first.length && known.every((text) => text[alike] === first[alike])) alike++;
  let from = 0;
  if (alike > STRETCH / 2 && known.some((text) => text.length > STRETCH)) {
    const startOfWord = first.lastIndexOf(" ", alike - 40) + 1;
    from = startOfWord || alike - 40;
  }
  return texts.map((text) => {
    if (!text) return text;
    const line = squeeze(text);
    let stretch = line.slice(from, from + STRETCH);
    if (from > 0) stretch = `… ${stretch}`;
    if (line.length > from + STRETCH) stretch += "…";
    return stretch;
  });
}

// What a side's row says where it has no output.
function absenceOf(side) {
  if (!side) return "not run";
  return side.unkept ? "(not kept)" : "(no output)";
}

// The input and each side's answer to it. Of a conversation, these are of the turn that failed.
function example(entry, head) {
  const columns = withAnswersPlaced(columnsOf(entry, head).filter(({ usual }) => usual));
  const said = (kind, { trial }) =>
    trial.steps.findLast((step) => step.kind === kind && (!entry.turn || step.turn === entry.turn))?.text;
  const answerOf = (column) => {
    const hasNone = column.trial.stoppedIn && !(entry.turn < column.trial.stoppedIn);
    if (hasNone) return undefined;
    // A message at fault tells more than the answer that came after it.
    const { steps, checks = [] } = column.trial;
    const atFault = checks.filter(foundFault).flatMap((check) => check.at ?? []).map((at) => steps[at]);
    return said("assistant", { trial: { steps: atFault } }) ?? said("assistant", column);
  };
  const texts = stretches(columns.map(answerOf));
  const rows = [];
  const question = entry.turn && columns.map((column) => said("user", column)).find(Boolean);
  const input = question || entry.input;
  if (input && !entry.isTest) rows.push([question ? `turn ${entry.turn}` : "input", element("div", "clip", squeeze(input.slice(0, STRETCH)))]);
  columns.forEach(({ trial, title, isReference, side }, at) => {
    if (!head.sides && (!texts[at] || texts[at] === texts[at + 1])) return;
    let name = isReference ? title.toLowerCase() : "output";
    if (head.sides) name = head.sides[side];
    let answer = element("span", "dim", absenceOf(entry.sides[side]));
    if (texts[at]) answer = withChangesMarked(texts[at], texts[at ? 0 : 1]);
    rows.push([name, element("div", `clip verdict-${STATES[trial.state ?? "pass"][0]}`, answer)]);
  });
  // The words may be the same, where what differs is what the agent did.
  const failing = entry.sides.findLastIndex((side) => side?.reason);
  if (failing >= 0) {
    const reason = [head.sides?.[failing], entry.sides[failing].reason].filter(Boolean).join(": ");
    rows.push(["reason", element("div", "clip bad", reason)]);
  }
  return fields(rows);
}

// A verdict's reasons and warnings list cases in brackets. Each becomes a link.
function linkNames(node, entries) {
  const pieces = node.textContent.split(/(\((?:in )?|, | and \d[\d,]* more|\))/);
  const isName = (piece, at) => at > 0 && at % 2 === 0 && at < pieces.length - 1 && entries.has(piece);
  fill(node, pieces.map((piece, at) => (isName(piece, at) ? link("", route.to({ case: piece }), piece) : piece)));
}

function groupView({ summary, size, members, filter, isRest }, head) {
  const names = members.slice(0, MOST_NAMES).map(({ id }) => link("", route.to({ ...filter, case: id }), id));
  const blamed = new Set(members.map((entry) => entry.control));
  const [control] = blamed.size === 1 ? blamed : [];
  const all = route.to(isRest && head.groups ? { ...filter, group: 0 } : filter);
  return element("article", "group",
    element("div", "",
      element("h4", "", link(`pill ${head.tones[members[0].standing]}`, all, counted(size, "case")), " ", summary),
      element("p", "names", names, size > names.length && link("", all, `and ${withCommas(size - names.length)} more`)),
      control && element("p", `small ${CONTROL[control][0]}`, CONTROL[control][1])),
    example(members[0], head));
}

// The changes to the cases, the checks or the gate that keep the run from passing until they are accepted.
function drawLoosened(changes = [], entries) {
  const nameOf = (change) => (entries.has(change.case) ? link("", route.to({ case: change.case }), change.name) : element("span", "", change.name));
  const rows = [...Map.groupBy(changes, (change) => change.what)].map(([what, alike]) => {
    const rest = alike.slice(MOST_CHANGES);
    return [`${what} (${withCommas(alike.length)})`, [
      element("div", "names", alike.slice(0, MOST_CHANGES).map(nameOf)),
      rest.length > 0 && folded(`${withCommas(rest.length)} more`, element("div", "names", rest.map(nameOf))),
    ]];
  });
  fill(byId("loosened"), element("h2", "", "Changes that await acceptance"),
    element("p", "dim small", "Each could hide a regression, so the run cannot pass until it is accepted."), fields(rows));
  byId("loosened").hidden = !changes.length;
}

function drawFindings(entries, head) {
  const groups = groupsOf(entries, head);
  const views = groups.map((group) => () => groupView(group, head));
  const more = groups.length > MOST_GROUPS && folded(counted(groups.length - MOST_GROUPS, "more group"));
  if (more) more.addEventListener("toggle", () => more.append(...views.slice(MOST_GROUPS).map((view) => view())), { once: true });
  const isBad = groups.some(({ members }) => head.tones[members[0].standing] === "bad");
  fill(byId("findings"),
    element("h2", "", head.sides ? "Where the answers differ" : isBad ? "What fails, and why" : "Worth a look"),
    head.markers?.map(({ text, to }) => element("p", "small", link("", route.to(to), text))),
    head.control && element("p", "dim small", head.control),
    views.slice(0, MOST_GROUPS).map((view) => view()), more);
  byId("findings").hidden = !groups.length;
  // Of many variants, the ranking is what matters first.
  if (head.sides?.length > 2) document.querySelector("section:has(.scatter)")?.after(byId("findings"));
}
