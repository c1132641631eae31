// One photo large, or many small, with the keys that label them.

const MOST_TO_SHOW = 120;
const doubted = new Map(data.galleries.doubts.map(([row, , label]) => [row, label]));
// The photos that the adviser has offered, so that one can go back among them.
const offered = [];

// A tour says which photo comes before and after each.
const among = (rows) => ({ before: (row) => rows[rows.indexOf(row) - 1], after: (row) => rows[rows.indexOf(row) + 1] });
const advised = {
  before: among(offered).before,
  after(row) {
    const next = offered.slice(offered.indexOf(row) + 1).find((each) => labelOf(each) === null && !skipped.has(each)) ?? adviser.next(skipped);
    if (next !== undefined && !offered.includes(next)) offered.push(next);
    return next;
  },
};

function withConcepts(kind, image, shares, whole) {
  const strip = ([number, share]) =>
    element("figure", {}, element("figcaption", { className: "note" }, `${titleOf(number)}, ${share}% of ${whole}`), examples(concepts.get(number), 4));
  const reasons = element("div", { className: "strips" }, !shares.length && note("They share none."), ...shares.map(strip));
  return element("div", { className: "pair " + kind }, image, reasons);
}

function neighbours(row) {
  const near = data.neighbours[row].map((other, place) => card([other, `Similarity ${data.similarities[row][place].toFixed(2)}`]));
  if (!data.reasons) return [element("h3", {}, "Nearest images"), element("div", { className: "cards" }, ...near)];
  return [
    withConcepts("own", element("h3", {}, "Its strongest"), data.reasons.strongest[row], "this image"),
    element("h3", {}, "Nearest images, and what each shares with this one"),
    ...near.map((x, place) => withConcepts("match", x, data.reasons.shared[row][place], "the match")),
  ];
}

function keysFor(row, tour) {
  const back = () => view(row, tour), current = labelOf(row), before = tour.before(row);
  const onward = () => {
    const next = tour.after(row);
    next === undefined && tour == advised ? startLabelling() : view(next ?? row, tour);
  };
  const give = (label) => (giveLabel([row], label, back), onward());
  const pass = () => (current === null && skip(row, back), onward());
  const suggested = current === null ? adviser.suggest(row).label : changes.has(row) ? null : (doubted.get(row) ?? null);
  const previous = Object.assign(keyed(["ArrowLeft"], "Back", () => view(before, tour)), { disabled: before === undefined });
  const clear = current !== null && keyed(["Delete"], "No label", () => (giveLabel([row], null, back), back()));
  return keypad(give, current, suggested, keyed(["s", " ", "ArrowRight"], current === null ? "Skip" : "Keep", pass), clear, previous);
}

function view(row, tour = among([row])) {
  const state = labelOf(row) === null ? "No label yet" : `Labelled: ${labelOf(row)}`;
  const title = element("h2", {}, state, " ", element("small", {}, $("#progress")?.textContent));
  const large = element("div", { className: "large" }, photo(row));
  show(title, large, about(row), data.table && keysFor(row, tour), ...(tour == advised ? [] : neighbours(row)));
  $(".keypad .new:not([hidden]) input")?.focus();
}

function startLabelling() {
  const row = advised.after();
  if (row !== undefined) return view(row, advised);
  const advice = changes.size || skipped.size ? "Close this, and save your labels." : "Each has a label already.";
  const again = skipped.size && button("Offer the skipped ones again", () => (skipped.clear(), startLabelling()));
  show(element("h2", {}, "No photo is left to offer"), note(advice), again, element("div", { className: "keypad" }, keyed(["u", "Backspace"], "Undo", undo)));
}

function viewSelected(isReplacing = false) {
  const all = [...selected].filter((row) => row < photos.length), labelled = all.filter((row) => labelOf(row) !== null).length;
  const rows = all.filter((row) => isReplacing || labelOf(row) === null);
  const give = (label) => {
    // Some may have been unticked here.
    const chosen = rows.filter((row) => selected.has(row));
    giveLabel(chosen, label, () => (select(chosen), viewSelected(isReplacing)));
    select([...selected], false);
    show(element("h2", {}, `${count(chosen.length)} labelled: ${label}`), element("div", { className: "keypad" }, keyed(["u", "Backspace"], "Undo", undo)));
  };
  const box = element("input", { type: "checkbox", checked: isReplacing, onchange: () => viewSelected(!isReplacing) });
  const list = element("div", { className: "cards" }), more = button("Show more", () => {
    list.append(...rows.slice(list.childElementCount).slice(0, MOST_TO_SHOW).map((row) => card([row])));
    more.hidden = list.childElementCount == rows.length;
  });
  more.onclick();
  show(
    element("h2", {}, `One label for ${count(rows.length)} photos`),
    note("Untick those that do not belong."),
    labelled && element("label", {}, box, ` Also replace the labels that ${count(labelled)} of the selected have`),
    rows.length && keypad(give, null, null),
    list,
    more,
  );
}

if (data.table) {
  $("#label").onclick = startLabelling;
  $("#label-selected").onclick = () => viewSelected();
}
