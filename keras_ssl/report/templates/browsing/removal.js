// The concepts that are ticked, and the command that fits a classifier without them.

const removed = new Set([...data.removed, ...recall(`removed ${data.head}`, [])]);

function tellRemoved() {
  const numbers = [...removed].sort((a, b) => a - b);
  $("#removal span").textContent = numbers.length ? `A classifier without ${numbers.join(", ")}:` : "A classifier that can be explained:";
  showCommand(...numbers.flatMap((number) => ["--without-concept", `${number}`]), "--out", numbers.length ? `without-${numbers.join("-")}` : "classifier");
}

listConcepts(({ number }) => {
  const box = element("input", { type: "checkbox", checked: removed.has(number), disabled: data.removed.includes(number) });
  box.onchange = () => {
    box.checked ? removed.add(number) : removed.delete(number);
    remember(`removed ${data.head}`, [...removed]);
    tellRemoved();
  };
  return element("label", {}, box, " Remove");
});
tellRemoved();
