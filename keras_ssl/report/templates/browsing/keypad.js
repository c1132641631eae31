// The buttons that give a label. Each has a key, which works while the viewer is open.

function keyed(keys, text, onclick, className = "") {
  const made = button(keys[0] ? element("kbd", {}, keys[0] == " " ? "Space" : keys[0].replace("ArrowLeft", "←")) : "", onclick, { className, keys });
  made.append(element("span", {}, text));
  return made;
}

function classField(give) {
  const field = element("input", { type: "text", placeholder: "Name of the class", enterKeyHint: "done", autocapitalize: "off" });
  field.setAttribute("aria-label", "Name of the class");
  field.setAttribute("list", "classes");
  const others = element("datalist", { id: "classes" }, ...classes.slice(KEYS_OF_CLASSES.length).map((value) => element("option", { value })));
  const form = element("form", { className: "new", hidden: classes.length > 0 }, field, element("button", {}, "Give it"), others);
  field.oninput = () => field.setCustomValidity("");
  form.onsubmit = (event) => {
    event.preventDefault();
    const name = className(field.value);
    if (name !== null) return give(name);
    field.setCustomValidity("A table reads this as no label. Give another name.");
    field.reportValidity();
  };
  return form;
}

// `more` are buttons to put before Undo.
function keypad(give, current, suggested, ...more) {
  const form = classField(give), open = () => ((form.hidden = false), form.firstChild.focus());
  const named = classes.slice(0, KEYS_OF_CLASSES.length).map((name, place) =>
    keyed([KEYS_OF_CLASSES[place]], name, () => give(name), name == current ? "current" : name == suggested ? "suggested" : ""),
  );
  const accept = suggested !== null && suggested != current && keyed(["Enter"], `Accept: ${suggested}`, () => give(suggested), "suggested");
  const back = Object.assign(keyed(["u", "Backspace"], "Undo", undo), { disabled: !undoable.length });
  const fresh = keyed(["n"], classes.length > named.length ? "Another class" : "New class", open);
  return element("div", { className: "keypad" }, element("div", {}, ...named, fresh), form, element("div", {}, accept, ...more, back));
}

$("dialog").addEventListener("keydown", (event) => {
  const isTyping = event.target.type == "text", isPressing = event.target != $("#viewer") && ["Enter", " "].includes(event.key);
  if (isTyping || isPressing || event.altKey) return;
  // Some keyboards give digits only with Shift.
  let key = /^Digit\d$/.test(event.code) ? event.code.at(-1) : event.key.length == 1 ? event.key.toLowerCase() : event.key;
  if (event.ctrlKey || event.metaKey) key = key == "z" ? "u" : null;
  const target = [...document.querySelectorAll(".keypad button")].find((each) => each.keys?.includes(key));
  if (!target) return;
  event.preventDefault();
  // A key that is held down would label photos that nobody has seen.
  if (!event.repeat) target.click();
});
addEventListener("keydown", (event) => {
  if (!data.table || event.key?.toLowerCase() != "s" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  $("#save-labels").click();
});
