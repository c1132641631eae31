// The map: a dot for each image, and as many thumbnails as fit without overlapping.

const canvas = $("#map canvas");
const SIDE = 44, MOST_ZOOM = 500, MOST_IN_LEGEND = 20;
const PALETTE = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#7a4fc0", "#b5bd00", "#8c564b", "#777"];
const WHOLE = { x: 0.5, y: 0.5, zoom: 1 };
let camera = { ...WHOLE }, colours = [], thumbnails = [], lasso = null, isDue = false;
const loaded = [];

function recolour() {
  const byLabel = $("#colour").value == "label";
  const names = byLabel ? photos.map((_, row) => labelOf(row)) : data.clusters.map((number) => `Cluster ${number + 1}`);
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
  const ink = getComputedStyle(canvas).color;
  const square = (x, y, side, colour) => {
    pen.fillStyle = colour;
    pen.fillRect(x - side / 2, y - side / 2, side, side);
  };
  const mark = (row, x, y, side) => {
    if (selected.has(row)) square(x, y, side + 4, ink);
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
  if (lasso) {
    pen.strokeStyle = ink;
    pen.stroke(outline());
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

function outline() {
  const path = new Path2D();
  for (const point of lasso) path.lineTo(...point);
  path.closePath();
  return path;
}

// Where each finger, or the mouse, was last.
const pointers = new Map();
let dragged = 0;
canvas.onpointerdown = (event) => {
  canvas.setPointerCapture(event.pointerId);
  pointers.set(event.pointerId, [event.offsetX, event.offsetY]);
  lasso = pointers.size == 1 && (event.shiftKey || $("#lasso").checked) ? [[event.offsetX, event.offsetY]] : null;
  dragged = 0;
};
canvas.onpointermove = (event) => {
  if (!pointers.has(event.pointerId)) return;
  const [x, y] = pointers.get(event.pointerId), now = [event.offsetX, event.offsetY];
  const other = [...pointers].find(([id]) => id != event.pointerId)?.[1];
  pointers.set(event.pointerId, now);
  dragged += Math.hypot(x - now[0], y - now[1]);
  if (other) {
    const gap = ([a, b]) => Math.max(1, Math.hypot(a - other[0], b - other[1])), [width, height] = size();
    zoom(gap(now) / gap([x, y]), other[0] - width / 2, other[1] - height / 2);
  } else if (lasso) {
    lasso.push(now);
    redraw();
  } else move(x - now[0], y - now[1]);
};
canvas.onlostpointercapture = (event) => {
  pointers.delete(event.pointerId);
  if (!lasso) return;
  const path = outline(), pen = new OffscreenCanvas(1, 1).getContext("2d");
  lasso = null;
  select(inView().filter(([, x, y]) => pen.isPointInPath(path, x, y)).map(([row]) => row));
};
canvas.onclick = (event) => dragged < 5 && openAt(event.offsetX, event.offsetY, 12);
$("#lasso").onchange = () => canvas.classList.toggle("drawing", $("#lasso").checked);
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
