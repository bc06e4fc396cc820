// The words of one text that another lacks.

// Scripts without spaces are compared a character at a time.
const UNSPACED = String.raw`[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]`;
const WORD = new RegExp(String.raw`${UNSPACED}|(?:(?!${UNSPACED})[\p{L}\p{N}\p{M}])+|\S`, "gu");
const MOST_EDITS = 1500;
const FEW_WORDS = 16;

// Returns the indexes in `ours` that a shortest edit into `theirs` removes, or null past MOST_EDITS.
// This is Myers's algorithm. Round n has a slot for each number of removals among n edits, and
// the slot holds how far into `ours` those edits can reach.
function removals(ours, theirs) {
  const rounds = [];
  for (let edits = 0; edits <= MOST_EDITS; edits++) {
    const earlier = rounds.at(-1);
    const reach = new Int32Array(edits + 1);
    rounds.push(reach);
    for (let slot = 0; slot <= edits; slot++) {
      let inOurs = 0;
      if (earlier) inOurs = endsInInsertion(earlier, slot) ? earlier[slot] : earlier[slot - 1] + 1;
      const insertions = edits - slot;
      let inTheirs = inOurs - slot + insertions;
      while (inOurs < ours.length && inTheirs < theirs.length && ours[inOurs] === theirs[inTheirs]) {
        inOurs++;
        inTheirs++;
      }
      reach[slot] = inOurs;
      if (inOurs >= ours.length && inTheirs >= theirs.length) return traceBack(rounds, slot);
    }
  }
  return null;
}

// Returns true if an insertion after the `earlier` round reaches further than a removal would.
function endsInInsertion(earlier, slot) {
  return slot === 0 || (slot < earlier.length && earlier[slot - 1] < earlier[slot]);
}

function traceBack(rounds, slot) {
  const removed = [];
  for (const earlier of rounds.slice(0, -1).reverse()) {
    if (endsInInsertion(earlier, slot)) continue;
    slot--;
    removed.push(earlier[slot]);
  }
  return removed.reverse().filter((index) => index >= 0);
}

// Returns the text as nodes, with a `mark` around each stretch that `other` lacks.
function withChangesMarked(text, other) {
  if (other === undefined || other === text) return [text];
  const matches = [...text.matchAll(WORD)];
  const ours = matches.map(([word]) => word);
  const theirs = other.match(WORD) ?? [];
  const removed = removals(ours, theirs)?.filter((index) => index < ours.length);
  if (!removed) return [text];

  // Marking nearly every word of two unrelated texts helps nobody.
  const kept = ours.length - removed.length;
  const areUnrelated = 3 * kept < Math.min(ours.length, theirs.length);
  if (areUnrelated && ours.length + theirs.length > FEW_WORDS) return [text];

  const nodes = [];
  let done = 0;
  let previous;
  for (const index of removed) {
    const start = matches[index].index;
    const between = text.slice(done, start);
    if (previous === index - 1) nodes.at(-1).textContent += between + ours[index];
    else nodes.push(between, element("mark", "", ours[index]));
    done = start + ours[index].length;
    previous = index;
  }
  return [...nodes, text.slice(done)];
}
