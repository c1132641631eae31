// Fills the galleries, and starts the page.

function fill(id, parts, toSelect) {
  $(`#${id} .cards`)?.append(...parts);
  $(`#${id} .select-all`)?.addEventListener("click", () => select(toSelect));
}

function group({ copies, size, crosses }) {
  const title = copies.length < size ? `${copies.length} of ${size} copies` : `${size} copies`;
  return element(
    "div",
    { className: crosses ? "group crosses" : "group" },
    element("h3", {}, crosses ? title + ", in both splits" : title),
    element("div", { className: "cards" }, ...cards(copies)),
  );
}

const { duplicates, ...plain } = data.galleries;
fill("duplicates", duplicates.map(group), data.spare_copies);
for (const [id, list] of Object.entries(plain)) fill(id, cards(list), list.map(([row]) => row));

let labelsShown = 30;

function listLabels() {
  // Behind the viewer, this would only slow each key down.
  if ($("dialog").open) return;
  const older = photos.flatMap((_, row) => (data.labels[row] !== null && !changes.has(row) ? [row] : []));
  const rows = [...[...changes.keys()].filter((row) => labelOf(row) !== null).reverse(), ...older];
  $("#labelled .cards").replaceChildren(...rows.slice(0, labelsShown).map((row) => card([row], rows)));
  $("#labelled .more").hidden = rows.length <= labelsShown;
  $("#labelled").hidden = !rows.length;
}

if (data.table) {
  $("#labelled .more").onclick = () => ((labelsShown *= 4), listLabels());
  $("dialog").addEventListener("close", () => {
    const hadFocus = $("#labelled").contains(document.activeElement);
    listLabels();
    if (changes.size) $("#colour").value = "label";
    recolour();
    if (hadFocus) $("#labelled .picture")?.focus();
  });
  if (changes.size) $("#colour").value = "label";
  tellProgress();
  listLabels();
}
if (concepts.size) listConcepts(({ rows }) => rows?.length && button(`Select the ${count(rows.length)}`, () => select(rows)));
recolour();
select([]);
