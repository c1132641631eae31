// One image with its neighbours and, for a sparse head, the reasons why they match.

function withFeatures(kind, image, shares, whole) {
  const strips = shares.map(([number, share]) => featureStrip(number, `${share}% of ${whole}`));
  const none = !shares.length && element("p", { className: "note" }, "No feature is active here.");
  const reasons = element("div", { className: "strips" }, none, ...strips);
  return element("div", { className: "pair " + kind }, image, reasons);
}

function view(row) {
  const cards = data.neighbours[row].map((other, place) =>
    card([other, `Similarity ${data.similarities[row][place].toFixed(2)}`]),
  );
  const parts = data.sparse
    ? [
        withFeatures("own", card([row]), data.sparse.strongest[row], "this image"),
        element("h3", {}, "Nearest images, with the features that each shares with this one"),
        ...cards.map((x, place) => withFeatures("match", x, data.sparse.shared[row][place], "the match")),
      ]
    : [
        element("div", { className: "pair own" }, card([row])),
        element("h3", {}, "Nearest images"),
        element("div", { className: "cards" }, ...cards),
      ];
  $("#viewer").replaceChildren(element("h2", {}, data.paths[row]), ...parts);
  if (!$("dialog").open) $("dialog").showModal();
  $("#viewer").focus();
  $("dialog").scrollTop = 0;
}
