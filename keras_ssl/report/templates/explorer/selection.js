// The images that are ticked, and the file that lists them.

const selected = new Set();

function checkbox(row) {
  const box = element("input", { type: "checkbox", value: row, checked: selected.has(row) });
  box.setAttribute("aria-label", "Select " + data.paths[row]);
  box.onchange = () => select([row], box.checked);
  return box;
}

function select(rows, isSelected = true) {
  for (const row of rows) isSelected ? selected.add(row) : selected.delete(row);
  for (const box of document.querySelectorAll(".card input")) box.checked = selected.has(+box.value);
  $("#selection").hidden = !selected.size;
  $("#selection span").textContent = `${selected.size.toLocaleString("en")} selected`;
  redraw();
}

$("#clear").onclick = () => select([...selected], false);
$("#save").onclick = () => {
  const lines = ["path,label\r\n", ...[...selected].map((row) => data.lines[row])];
  const href = URL.createObjectURL(new Blob(lines, { type: "text/csv" }));
  element("a", { href, download: "selection.csv" }).click();
};
