// The images that are ticked, the cards that show them, and the file that lists them.

const selected = new Set(recall(`selection ${data.key}`, []).filter((id) => rowOf.has(id)).map((id) => rowOf.get(id)));

function checkbox(row) {
  const box = element("input", { type: "checkbox", value: row, checked: selected.has(row) });
  box.setAttribute("aria-label", "Select " + data.paths[row]);
  box.onchange = () => select([row], box.checked);
  return box;
}

// From its own photo, one can go on through `rows`.
function card([row, remark], rows = [row]) {
  const label = element("span", { className: "label" }, labelOf(row));
  label.dataset.row = row;
  const name = element("span", { title: data.paths[row] }, data.paths[row].split("/").pop());
  const caption = element("figcaption", {}, name, label, data.is_test[row] && element("span", {}, "test split"), remark && element("b", {}, remark));
  return element("figure", { className: "card" }, picture(row, () => view(row, among(rows))), checkbox(row), caption);
}

function cards(list) {
  const rows = list.map(([row]) => row);
  return list.map((each) => card(each, rows));
}

function select(rows, isSelected = true) {
  for (const row of rows) isSelected ? selected.add(row) : selected.delete(row);
  if (rows.length) remember(`selection ${data.key}`, [...selected].map((row) => data.ids[row]));
  for (const box of document.querySelectorAll(".card input")) box.checked = selected.has(+box.value);
  $("#selection").hidden = !selected.size;
  $("#selection span").textContent = `${count(selected.size)} selected`;
  redraw();
}

$("#clear").onclick = () => select([...selected], false);
$("#save").onclick = () =>
  download("selection.csv", ["path,label\r\n", ...[...selected].map((row) => `${data.cells[row]},${cell(labelOf(row) ?? "")}\r\n`)]);
listeners.push(() => {
  for (const label of document.querySelectorAll(".card .label")) label.textContent = labelOf(+label.dataset.row);
});
