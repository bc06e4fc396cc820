// A case's form, to read and to edit. Its fields are those that viewer/forms.py writes, and its groups
// of boxes those of viewer/structures.py.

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
  final_state: "Afterwards, the state must have these fields",
  retrieved: "The agent must retrieve these documents",
  grounded: "The reply must keep to its sources (write true)",
  command_passes: "This command must succeed afterwards",
  schema: "The reply must fit this JSON Schema",
  max_latency_s: "The reply may take this many seconds",
  max_tokens: "The agent may use this many tokens",
  max_cost_usd: "The reply may cost this many dollars",
};
const HINTS = { lines: "One on each line.", json: "In JSON.", fields: 'A number that is text needs quotes: "7".' };
const ORDERS = { any: "in any order", in_order: "in this order", exact: "in this order, with no other call" };
const NEW_TEXTS = {
  fields: JSON.stringify([["", ""]]),
  tools: JSON.stringify({ calls: [], order: "any", forbid: [], only: null, before: [], no_errors: false, error_pattern: "" }),
};

const nameOf = (field) => field.path.join(".");

function checkTitle(name, isTurned) {
  let title = element("b", "mono", name);
  if (Object.hasOwn(MEANINGS, name)) title = [element("b", "", MEANINGS[name]), " ", element("span", "dim mono", name)];
  return element("span", "", title, isTurned && element("b", "warn", " (this check must fail)"));
}

// To read

function messageView({ name, text, kind }) {
  return stepView({
    kind: ["user", "assistant"].includes(name) ? name : "system",
    speaker: Object.hasOwn(SPEAKERS, name) ? name : "system",
    text,
    json: kind === "json",
  });
}

function callInWords({ name, arguments: pairs, strict, more }) {
  let words = name;
  if (pairs.length) words += ` with ${pairs.map(([key, value]) => `${key} = ${value}`).join(", ")}`;
  if (strict) words += pairs.length ? " and no other argument" : " with no argument";
  if (more) words += `, where ${more}`;
  return words;
}

function toolsInWords(rule) {
  const lines = rule.calls.map((call) => `Must call ${callInWords(call)}`);
  if (rule.order !== "any") lines.push(`Must make these calls ${ORDERS[rule.order]}`);
  lines.push(...rule.forbid.map((call) => `Must never call ${callInWords(call)}`));
  if (rule.only?.length) lines.push(`May call only: ${rule.only.map(callInWords).join("; ")}`);
  else if (rule.only) lines.push("May call no tool");
  lines.push(...rule.before.map(([name, first]) => `May call ${name} only after ${first}`));
  if (rule.no_errors) lines.push(`No call may fail${rule.error_pattern && `, or return ${rule.error_pattern}`}`);
  return lines;
}

function valueView({ text, kind }) {
  const list = (lines) => element("ul", "", lines.map((line) => element("li", "", line)));
  if (kind === "lines") return list(text.split("\n"));
  if (kind === "tools") return list(toolsInWords(JSON.parse(text)));
  if (kind === "fields") return fields(JSON.parse(text));
  return textBox(kind === "json" ? "mono" : "", text);
}

// What an agent did: in a log, or in a trial.
function replyView(title, { tools, output, error }) {
  return element("div", "step assistant reply",
    element("div", "speaker", title),
    tools && element("div", "small", "Called ", element("span", "mono", tools.join(", "))),
    output && textBox("", output),
    error && textBox("mono bad", error));
}

// To edit. A widget has a `node`, and a `read` that returns what it holds.

// Tells the form that something changed which no box reports, such as a row that went.
const announce = (node) => node.dispatchEvent(new Event("input", { bubbles: true }));

function lineBox(value, placeholder, required = true) {
  const node = Object.assign(element("input"), { value, placeholder, ariaLabel: placeholder, required });
  return { node, read: () => node.value };
}

function tickBox(checked, text) {
  const input = Object.assign(element("input"), { type: "checkbox", checked });
  return { node: element("label", "tick", input, text), input, read: () => input.checked };
}

// A list of rows that can be added and removed. `rowOf` makes the widget of one value.
function rowsWidget(values, rowOf, blank, addText) {
  const rows = [];
  const addRow = (value) => {
    const widget = rowOf(value);
    const remove = () => {
      rows.splice(rows.indexOf(widget), 1);
      row.remove();
      adder.focus();
      announce(node);
    };
    const row = element("div", "boxes", widget.node, button("quiet", remove, "Remove"));
    rows.push(widget);
    adder.before(row);
    return row;
  };
  const adder = button("quiet", () => {
    addRow(blank).querySelector("input").focus();
    announce(node);
  }, addText);
  const node = element("div", "rows-of-boxes", adder);
  values.forEach(addRow);
  return { node, read: () => rows.map((widget) => widget.read()) };
}

function pairsWidget(pairs, [first, between, second], addText) {
  const rowOf = (pair) => {
    const boxes = [lineBox(pair[0], first), lineBox(pair[1], second)];
    const node = element("div", "pair", boxes[0].node, element("span", "dim", between), boxes[1].node);
    return { node, read: () => boxes.map((box) => box.read()) };
  };
  return rowsWidget(pairs, rowOf, ["", ""], addText);
}

function callWidget(call) {
  const name = lineBox(call.name, "Tool");
  const pairs = pairsWidget(call.arguments, ["Argument", "is", "Value"], "Add an argument");
  const strict = tickBox(call.strict, "and no other argument");
  const more = lineBox(call.more, "Further conditions, in JSON", false);
  const node = element("div", "call", name.node, element("div", "inside", pairs.node, strict.node, call.more && more.node));
  return { node, read: () => ({ name: name.read(), arguments: pairs.read(), strict: strict.read(), more: more.read() }) };
}

function toolsWidget(rule) {
  const blank = { name: "", arguments: [], strict: false, more: "" };
  const calls = rowsWidget(rule.calls, callWidget, blank, "Add a tool that it must call");
  const order = element("select", "", Object.entries(ORDERS).map(([value, text]) => new Option(text, value)));
  Object.assign(order, { value: rule.order, ariaLabel: "The order of the calls" });
  const forbid = rowsWidget(rule.forbid, callWidget, blank, "Add a forbidden tool");
  const isLimited = tickBox(rule.only !== null, element("b", "", "It may call only these"));
  const only = rowsWidget(rule.only ?? [], callWidget, blank, "Add an allowed tool");
  const allowed = element("fieldset", "", only.node);
  const showAllowed = () => Object.assign(allowed, { hidden: !isLimited.read(), disabled: !isLimited.read() });
  isLimited.input.addEventListener("input", showAllowed);
  showAllowed();
  const before = pairsWidget(rule.before, ["Later tool", "only after", "Earlier tool"], "Add a tool that must wait for another");
  const noErrors = tickBox(rule.no_errors, element("b", "", "No call may fail"));
  const pattern = lineBox(rule.error_pattern, "A pattern for results that are errors", false);
  const node = element("div", "tools",
    element("div", "", element("b", "", "It must call these "), order), calls.node,
    element("b", "", "It must never call these"), forbid.node,
    isLimited.node, allowed, before.node, noErrors.node, rule.error_pattern && pattern.node);
  const read = () => ({
    calls: calls.read(),
    order: order.value,
    forbid: forbid.read(),
    only: isLimited.read() ? only.read() : null,
    before: before.read(),
    no_errors: noErrors.read(),
    error_pattern: pattern.read(),
  });
  return { node, read };
}

// The widget of a field. Its `read` returns the field's text.
function widgetOf({ path, text, kind }, role) {
  if (kind === "tools" || kind === "fields") {
    const value = JSON.parse(text);
    const group = kind === "tools" ? toolsWidget(value) : pairsWidget(value, ["Field", "is", "Value"], "Add a field");
    return { node: group.node, read: () => JSON.stringify(group.read()), isGroup: true };
  }
  const node = element(role === "label" ? "input" : "textarea", kind === "json" ? "mono" : "");
  Object.assign(node, { value: text, name: path.join("."), required: role === "check" });
  return { node, read: () => node.value };
}

// The boxes of a case. What is typed in them is remembered under `key` until `forget` is called, and is
// laid over the case again when it is next shown, also if someone else has changed the case since.
class Editor {
  constructor(key) {
    this.key = key;
    this.node = element("div", "editor");
    this.node.addEventListener("input", () => remembered.set(key, [...this.edits(), ...this.orphans]));
  }

  forget() {
    remembered.forget(this.key);
  }

  // `offered` has the kind of each check that can be added. `replies` stand after the last message.
  show(form, { offered, replies, turned, fixedMessages = false }) {
    Object.assign(this, { offered, turned, boxes: [], adders: new Map() });
    this.draft = new Map((remembered.get(this.key) ?? []).map((edit) => [nameOf(edit), edit]));
    const lastSaid = form.sections.findLast((section) => section.messages.length);
    const sections = form.sections.map((section) => {
      const messages = section.messages.map((field) =>
        (fixedMessages ? messageView(field) : this.box(field, "message", SPEAKERS[field.name] ?? field.name)));
      return element("fieldset", "", section.title && element("legend", "", section.title),
        withContextFolded(messages), section === lastSaid && replies,
        section.checks.map((field) => this.box(field, "check")), this.adder(section));
    });
    const labels = element("div", "labels", form.labels.map((field) => this.box(field, "label", field.name)));

    // The rest of the draft is new checks, or text for a part that the case has lost.
    this.orphans = [];
    for (const edit of [...this.draft.values()].filter(({ text }) => text !== null)) {
      if (this.adders.has(edit.path.slice(0, -1).join("."))) this.addCheck(edit);
      else this.orphans.push(edit);
    }
    const lost = this.orphans.map((edit) =>
      element("div", "step conflict", element("b", "", "You typed this in a part that the case has lost:"), valueView(edit)));
    fill(this.node, lost, sections, labels);
  }

  // Returns the node of one field, with any remembered text in place of the case's own.
  box(field, role, title, isNew = false) {
    const typed = this.draft.get(nameOf(field));
    this.draft.delete(nameOf(field));
    let widget = widgetOf(field, role);
    const box = { field, role, kind: field.kind, first: isNew ? null : widget.read(), isRemoved: false };
    const hasConflict = typed && !isNew && typed.was !== box.first && typed.text !== box.first;
    if (typed?.text === null) {
      box.isRemoved = !hasConflict;
    } else if (typed) {
      widget = widgetOf(typed, role);
      box.kind = typed.kind;
    }
    const heading = element("span", "",
      role === "check" ? checkTitle(field.path.at(-1), this.turned?.includes(field.path.at(-1))) : element("b", "", title),
      " ", element("span", "dim small", HINTS[box.kind]));
    const remove = () => {
      box.node.parentNode.querySelector(":scope > .controls select").focus();
      this.setRemoved(box, true);
    };
    box.widget = widget;
    box.node = element("fieldset", "edited",
      element(widget.isGroup ? "div" : "label", "field", heading, widget.node),
      hasConflict && element("div", "step conflict",
        element("b", "", "Someone else changed this meanwhile. Saving replaces their version:"), valueView(field)),
      role === "check" && button("quiet", remove, "Remove this check"));
    box.node.name = `box.${nameOf(field)}`;
    box.node.hidden = box.node.disabled = box.isRemoved;
    this.boxes.push(box);
    return box.node;
  }

  // A check that is removed keeps its text, in case it is added again.
  setRemoved(box, isRemoved) {
    box.isRemoved = box.node.hidden = box.node.disabled = isRemoved;
    announce(this.node);
  }

  adder({ path }) {
    const rank = (name) => (Object.hasOwn(MEANINGS, name) ? Object.keys(MEANINGS).indexOf(name) : Infinity);
    const names = Object.keys(this.offered).sort((a, b) => rank(a) - rank(b) || 0);
    const optionOf = (name) => new Option(Object.hasOwn(MEANINGS, name) ? `${MEANINGS[name]} (${name})` : name, name);
    const choice = Object.assign(element("select", "", names.map(optionOf)), { ariaLabel: "The check to add" });
    const add = () => {
      const kind = this.offered[choice.value];
      const field = { path: [...path, choice.value], text: NEW_TEXTS[kind] ?? "", kind };
      const box = this.boxOf(field) ?? this.addCheck(field);
      this.setRemoved(box, false);
      box.node.querySelector("textarea, input, select").focus();
    };
    const node = element("div", "controls", choice, button("", add, "Add this check"));
    this.adders.set(path.join("."), node);
    return node;
  }

  boxOf(field) {
    return this.boxes.find((box) => nameOf(box.field) === nameOf(field));
  }

  addCheck(field) {
    this.adders.get(field.path.slice(0, -1).join(".")).before(this.box(field, "check", null, true));
    return this.boxOf(field);
  }

  // Returns the fields that differ from the case's own. `was` is what each replaces.
  edits() {
    const edits = this.boxes.map(({ field, kind, first, isRemoved, widget }) =>
      ({ path: field.path, kind, text: isRemoved ? null : widget.read(), was: first }));
    return edits.filter(({ text, was }) => text !== was);
  }

  // The last thing that the user said is what the agent answers, so editing starts there.
  focus() {
    const question = this.boxes.findLast(({ role, field }) => role === "message" && field.name === "user");
    const box = question?.widget.node ?? this.node.querySelector("fieldset:not([hidden]) > .field :is(textarea, input)");
    if (question) box.closest("details")?.setAttribute("open", "");
    box?.focus({ preventScroll: !question });
  }
}
