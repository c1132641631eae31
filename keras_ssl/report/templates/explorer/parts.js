"use strict";
// The data, and the pieces that every part of the page is made of.

const data = JSON.parse(document.getElementById("data").textContent);
const $ = (selector) => document.querySelector(selector);

// Children that are strings become text, so no file name or label is ever read as markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

const source = (row) => "data:image/webp;base64," + data.pictures[row];

function picture(row) {
  const image = element("img", { src: source(row), alt: data.paths[row], loading: "lazy" });
  const properties = { className: "picture", title: data.paths[row], onclick: () => view(row) };
  return element("button", properties, image);
}

function card([row, note]) {
  const about = [data.labels[row], data.is_test[row] && "test split"].filter(Boolean).join(", ");
  const caption = element(
    "figcaption",
    {},
    element("span", { title: data.paths[row] }, data.paths[row].split("/").pop()),
    about && element("span", { title: about }, about),
    note && element("b", {}, note),
  );
  return element("figure", { className: "card" }, picture(row), checkbox(row), caption);
}

const features = new Map(data.sparse?.features.map((each) => [each.number, each]));

function featureStrip(number, note) {
  const pictures = element("div", { className: "strip" }, ...features.get(number).top.map(picture));
  const caption = element("figcaption", { className: "note" }, `Feature ${number}: ${note}`);
  return element("figure", { className: "feature" }, caption, pictures);
}
