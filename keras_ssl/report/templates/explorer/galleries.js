// Fills the galleries, and the list of features.

function fill(id, parts, toSelect) {
  $(`#${id} .cards`)?.append(...parts);
  $(`#${id} .select-all`)?.addEventListener("click", () => select(toSelect.map(([row]) => row)));
}

function group({ cards, size, crosses }) {
  const count = cards.length < size ? `${cards.length} of ${size} copies` : `${size} copies`;
  return element(
    "div",
    { className: crosses ? "group crosses" : "group" },
    element("h3", {}, crosses ? count + ", in both splits" : count),
    element("div", { className: "cards" }, ...cards.map(card)),
  );
}

const { duplicates, ...plain } = data.galleries;
fill("duplicates", duplicates.map(group), duplicates.flatMap(({ cards }) => cards.slice(1)));
for (const [id, cards] of Object.entries(plain)) fill(id, cards.map(card), cards);

function moreFeatures() {
  const list = $("#features .strips"), next = data.sparse.features.slice(list.childElementCount).slice(0, 24);
  list.append(...next.map((x) => featureStrip(x.number, `active in ${x.active}% of the images`)));
  $("#more").hidden = list.childElementCount == features.size;
}

if (data.sparse) {
  $("#more").onclick = moreFeatures;
  moreFeatures();
}
