// The labels: those that came with the page, and a person's changes, which the browser keeps.

const KEYS_OF_CLASSES = "1234567890abcdefghijklmopqrtvwxyz", WORK = `work ${data.key}`;
const adviser = new Adviser(Float32Array.from(new Int8Array(bytesOf(data.features).buffer), (x) => x / 127), data.width, data.order);
const skipped = new Set(), undoable = [], listeners = [];
// `changes` is from a row to its new label, with the newest last. `saved` is what it was then.
let changes = new Map(), saved = new Map(), classes = data.classes, elsewhere = [];
const rowOf = new Map(data.ids.map((id, row) => [id, row])), isAllTest = data.is_test.every(Boolean);

const labelOf = (row) => (changes.has(row) ? changes.get(row) : data.labels[row]);
const isUnsaved = () => changes.size != saved.size || [...changes].some(([row, label]) => saved.get(row) !== label);
const teach = (row) => (data.is_test[row] && !isAllTest) || adviser.set(row, labelOf(row));

// A change is kept with its photo and its old label, so it applies to any page that has both.
const stored = (labels) => [...labels].map(([row, label]) => [data.ids[row], data.labels[row], label]);
const applies = ([id, old]) => rowOf.get(id) < photos.length && data.labels[rowOf.get(id)] === old;
const restored = (list) => new Map(list.filter(applies).map(([id, , label]) => [rowOf.get(id), label]));

function load() {
  const work = recall(WORK, { changes: [], saved: [], classes: [] }), before = changes;
  [changes, saved, elsewhere] = [restored(work.changes), restored(work.saved), work.changes.filter((each) => !applies(each))];
  const used = new Set([...data.classes, ...changes.values()]);
  classes = [...new Set([...work.classes, ...used])].filter((name) => name !== null && used.has(name));
  for (const row of new Set([...before.keys(), ...changes.keys()])) if (before.get(row) !== changes.get(row)) teach(row);
}

function changed() {
  remember(WORK, { changes: [...elsewhere, ...stored(changes)], saved: stored(saved), classes });
  for (const listener of listeners) listener();
}

function put(row, label) {
  changes.delete(row);
  if (label !== data.labels[row]) changes.set(row, label);
  teach(row);
}

// `back` shows again what was labelled. `null` takes a label away.
function giveLabel(rows, label, back) {
  const before = rows.map(labelOf), isNew = label !== null && !classes.includes(label);
  undoable.push(() => {
    rows.forEach((row, place) => put(row, before[place]));
    if (isNew && ![...changes.values()].includes(label)) classes = classes.filter((name) => name != label);
    changed();
    back();
  });
  if (isNew) classes = [...classes, label];
  for (const row of rows) put(row, label);
  changed();
}

function skip(row, back) {
  skipped.add(row);
  undoable.push(() => {
    skipped.delete(row);
    back();
  });
}

const undo = () => undoable.pop()?.();

// As the reader of tables does, it takes no notice of letter case and spaces.
function className(typed) {
  const plain = (name) => (name.length > 1 ? name.normalize("NFKC").toUpperCase().replace(/\.+$/, "") : name);
  const name = typed.replace(/\s+/g, " ").trim().replace(/^(-?\d+)[.,]0+$/, "$1");
  return classes.find((known) => plain(known) == plain(name)) ?? (data.table.no_labels.includes(name.toLowerCase()) ? null : name);
}

// The apostrophe keeps a spreadsheet from running it, and keras-ssl reads past it.
const cell = (text) => `"${/^[\t\r]|^\s*[=+\-@]/.test(text) ? "'" : ""}${text.replaceAll('"', '""')}"`;

// Without the byte order mark, Excel garbles accents.
function download(name, lines) {
  const href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" }));
  element("a", { href, download: name }).click();
}

function saveLabels() {
  const { header, ends, others } = data.table;
  const line = (end, row) => (labelOf(row) === null && !end[1] ? "" : `${data.cells[row]},${cell(labelOf(row) ?? "")}${end[0]}\r\n`);
  download("labels.csv", [header, ...ends.map(line), others]);
  saved = new Map(changes);
  changed();
}

function tellProgress() {
  const total = data.table.labelled_elsewhere + photos.filter((_, row) => labelOf(row) !== null).length;
  $("#progress").textContent = `${count(total)} labelled` + (isUnsaved() ? ", not saved yet" : "");
  $("#save-labels").disabled = !total;
  $("#next").hidden = isUnsaved() || !changes.size;
  // Each round gets a folder of its own.
  showCommand("--out", `classifier-${total}`);
}

data.labels.forEach((label, row) => label !== null && row < photos.length && teach(row));
if (data.table) {
  load();
  listeners.push(tellProgress);
  $("#save-labels").onclick = saveLabels;
  addEventListener("beforeunload", (event) => isUnsaved() && event.preventDefault());
  // The same page in another tab.
  addEventListener("storage", ({ key }) => key?.endsWith(WORK) && (load(), $("dialog").close(), listeners.forEach((listener) => listener())));
}
