"use strict";
// The data, and the pieces that every page is made of.

const $ = (selector) => document.querySelector(selector);
const data = JSON.parse($("#data").textContent), photos = $("#photos").textContent.split("\n");
const count = (number) => number.toLocaleString("en");
const percent = (share) => `${Math.round(100 * share)}%`;
const bytesOf = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));

// Children that are strings become text, so no file name or label is ever read as markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

const button = (text, onclick, properties) => element("button", { type: "button", onclick, ...properties }, text);
const note = (...children) => element("p", { className: "note" }, ...children);
const source = (row) => "data:image/webp;base64," + photos[row];

// `grid` has a byte for each patch, and those that are low are dimmed.
function photo(row, grid) {
  const [height, width] = data.sizes[row];
  const image = element("img", { src: source(row), alt: data.paths[row], loading: "lazy" });
  const frame = element("span", { className: "photo" }, image, grid && shade(grid));
  frame.style.setProperty("--shape", width / height);
  return element("span", { className: "mount" }, frame);
}

function shade(grid) {
  const [height, width] = data.grid, pixels = new ImageData(width, height);
  bytesOf(grid).forEach((value, place) => (pixels.data[4 * place + 3] = 175 - (175 * value) / 255));
  const canvas = element("canvas", { width, height });
  canvas.getContext("2d").putImageData(pixels, 0, 0);
  return canvas;
}

const picture = (row, onclick, grid) => button(photo(row, grid), onclick, { className: "picture", title: data.paths[row] });

function about(row) {
  const [height, width] = data.sizes[row];
  return element("p", { className: "name" }, data.paths[row], " ", element("small", {}, `${width} × ${height}`));
}

function show(...parts) {
  $("#viewer").replaceChildren(...parts.filter(Boolean));
  if (!$("dialog").open) $("dialog").showModal();
  $("#viewer").focus({ preventScroll: true });
  $("dialog").scrollTop = 0;
}

function closerLook(row, grid) {
  show(element("div", { className: "large both" }, photo(row), grid && photo(row, grid)), about(row));
}

// What the browser keeps between visits. It may refuse to, or be full.
function recall(name, otherwise) {
  try {
    return JSON.parse(localStorage.getItem(`keras-ssl ${name}`)) ?? otherwise;
  } catch {
    return otherwise;
  }
}

function remember(name, value) {
  try {
    localStorage.setItem(`keras-ssl ${name}`, JSON.stringify(value));
  } catch {
    $("#forgetful").hidden = false;
  }
}
