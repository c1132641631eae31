// The map: a dot for each image, and as many thumbnails as fit without overlapping.

const canvas = $("canvas");
const SIDE = 44, MOST_ZOOM = 500, MOST_IN_LEGEND = 20;
const PALETTE = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#7a4fc0", "#b5bd00", "#8c564b", "#222"];
const WHOLE = { x: 0.5, y: 0.5, zoom: 1 };
let camera = { ...WHOLE }, colours = [], thumbnails = [], isDue = false;
const loaded = [];

function recolour() {
  const byLabel = $("#colour").value == "label";
  const names = byLabel ? data.labels : data.clusters.map((number) => `Cluster ${number + 1}`);
  const counts = new Map();
  for (const name of names) if (name !== null) counts.set(name, (counts.get(name) ?? 0) + 1);
  const order = [...counts.keys()].sort((a, b) => counts.get(b) - counts.get(a));
  const shades = new Map(order.map((name, i) => [name, PALETTE[i] ?? `hsl(${i * 137.5} 60% 50%)`]));
  const entries = [...shades].slice(0, MOST_IN_LEGEND);
  if (order.length > MOST_IN_LEGEND) entries.push([`and ${order.length - MOST_IN_LEGEND} more`, "none"]);
  if (names.includes(null)) entries.push(["no label", "#c4c8cf"]);
  colours = names.map((name) => shades.get(name) ?? "#c4c8cf");
  const item = ([name, shade]) => element("li", {}, element("i", { style: "background:" + shade }), name);
  $("#map .legend").replaceChildren(...entries.map(item));
  redraw();
}

const size = () => [canvas.clientWidth, canvas.clientHeight];
const scales = () => size().map((length) => (length - 1.5 * SIDE) * camera.zoom);

// Rows with their places on the canvas.
function inView() {
  const [width, height] = size(), [sx, sy] = scales();
  return data.places
    .map(([x, y], row) => [row, width / 2 + (x - camera.x) * sx, height / 2 + (y - camera.y) * sy])
    .filter(([, x, y]) => x >= 0 && y >= 0 && x <= width && y <= height);
}

function spaced(points) {
  const kept = [], gap = SIDE + 14;
  for (const point of points) {
    const isClear = ([, x, y]) => Math.abs(x - point[1]) > gap || Math.abs(y - point[2]) > gap;
    if (kept.every(isClear)) kept.push(point);
  }
  return kept;
}

function draw() {
  isDue = false;
  const [width, height] = size(), pen = canvas.getContext("2d"), points = inView();
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  pen.scale(devicePixelRatio, devicePixelRatio);
  const square = (x, y, side, colour) => {
    pen.fillStyle = colour;
    pen.fillRect(x - side / 2, y - side / 2, side, side);
  };
  const mark = (row, x, y, side) => {
    if (selected.has(row)) square(x, y, side + 4, "#000");
    square(x, y, side, colours[row]);
  };
  for (const point of points) mark(...point, 5);
  thumbnails = $("#thumbnails").checked ? spaced(points) : [];
  for (const [row, x, y] of thumbnails) {
    const image = (loaded[row] ??= element("img", { onload: redraw, src: source(row) }));
    mark(row, x, y, SIDE + 6);
    const scale = SIDE / Math.max(image.width, image.height), w = image.width * scale, h = image.height * scale;
    if (image.width) pen.drawImage(image, x - w / 2, y - h / 2, w, h);
  }
  if (document.activeElement == canvas) {
    pen.fillStyle = "#bf3a1d";
    pen.fillRect(width / 2 - 10, height / 2 - 1, 20, 2);
    pen.fillRect(width / 2 - 1, height / 2 - 10, 2, 20);
  }
}

function redraw() {
  if (!isDue) requestAnimationFrame(draw);
  isDue = true;
}

function move(dx, dy) {
  const [sx, sy] = scales(), within = (value) => Math.min(1, Math.max(0, value));
  [camera.x, camera.y] = [within(camera.x + dx / sx), within(camera.y + dy / sy)];
  redraw();
}

// The point at (dx, dy) from the centre stays where it is.
function zoom(factor, dx = 0, dy = 0) {
  const before = camera.zoom;
  camera.zoom = Math.min(MOST_ZOOM, Math.max(1, before * factor));
  move(dx * (camera.zoom / before - 1), dy * (camera.zoom / before - 1));
}

function openAt(x, y, reach) {
  const distance = (point) => Math.max(Math.abs(point[1] - x), Math.abs(point[2] - y));
  const nearest = inView().filter((point) => distance(point) < reach).sort((a, b) => distance(a) - distance(b));
  const point = thumbnails.find((each) => distance(each) <= SIDE / 2) ?? nearest[0];
  if (point) view(point[0]);
}

let last = null, dragged = 0;
canvas.onpointerdown = (event) => {
  canvas.setPointerCapture(event.pointerId);
  [last, dragged] = [event, 0];
};
canvas.onpointermove = (event) => {
  if (last?.pointerId !== event.pointerId) return;
  const dx = last.clientX - event.clientX, dy = last.clientY - event.clientY;
  [last, dragged] = [event, dragged + Math.hypot(dx, dy)];
  move(dx, dy);
};
canvas.onlostpointercapture = () => (last = null);
canvas.onclick = (event) => dragged < 5 && openAt(event.offsetX, event.offsetY, 12);
canvas.onwheel = (event) => {
  // Until the map is chosen, the wheel scrolls the page past it.
  if (document.activeElement != canvas && !event.ctrlKey) return;
  event.preventDefault();
  const [width, height] = size();
  zoom(Math.exp(-event.deltaY / 400), event.offsetX - width / 2, event.offsetY - height / 2);
};
const KEYS = {
  ArrowLeft: () => move(-40, 0),
  ArrowRight: () => move(40, 0),
  ArrowUp: () => move(0, -40),
  ArrowDown: () => move(0, 40),
  "+": () => zoom(1.5),
  "=": () => zoom(1.5),
  "-": () => zoom(1 / 1.5),
  Enter: () => openAt(...size().map((length) => length / 2), Infinity),
};
canvas.onkeydown = (event) => {
  if (!KEYS[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  KEYS[event.key]();
};
canvas.onfocus = canvas.onblur = window.onresize = $("#thumbnails").onchange = redraw;
$("#zoom-in").onclick = KEYS["+"];
$("#zoom-out").onclick = KEYS["-"];
$("#reset").onclick = () => {
  camera = { ...WHOLE };
  redraw();
};
$("#select-view").onclick = () => select(inView().map(([row]) => row));
$("#colour").onchange = recolour;
recolour();
