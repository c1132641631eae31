// Concepts, each as some photos in which it is lit. A browser keeps their names for all pages.

const concepts = new Map(data.concepts?.map((each) => [each.number, each]));
const namesOfConcepts = () => recall(`names ${data.head}`, {});
const titleOf = (number) => [`${data.kind} ${number}`, namesOfConcepts()[number]].filter(Boolean).join(": ");

function examples(concept, most) {
  const example = ([row, strength, grid]) =>
    element("figure", {}, picture(row, () => closerLook(row, grid), grid), !most && element("figcaption", {}, percent(strength)));
  return element("div", { className: "examples" }, ...concept.examples.slice(0, most).map(example));
}

function nameField(number) {
  const field = element("input", { type: "text", placeholder: "Name it", value: namesOfConcepts()[number] ?? "" });
  field.setAttribute("aria-label", `Name of ${data.kind} ${number}`);
  field.oninput = () => remember(`names ${data.head}`, { ...namesOfConcepts(), [number]: field.value.trim() });
  return field;
}

function conceptCard(concept, action) {
  const [own, other] = concept.shares ?? [];
  const facts = concept.weight >= 0.005
    ? ["Speaks for ", element("b", {}, concept.label), `, and gives ${percent(concept.weight)} of its lead. It is in `,
       `${percent(own)} of that class and ${percent(other)} of the others, and in ${count(concept.images)} images in all.`]
    : [`It is in ${count(concept.images)} images.`];
  const title = element("h3", {}, `${data.kind} ${concept.number}`);
  const tools = element("div", { className: "tools" }, title, nameField(concept.number), action(concept));
  return element("article", { className: "concept" }, tools, note(...facts), examples(concept));
}

// `action` makes a concept's own control.
function listConcepts(action) {
  const list = $("#concepts .concepts");
  ($("#more").onclick = () => {
    list.append(...data.concepts.slice(list.childElementCount).slice(0, 64).map((each) => conceptCard(each, action)));
    $("#more").hidden = list.childElementCount == concepts.size;
  })();
}
