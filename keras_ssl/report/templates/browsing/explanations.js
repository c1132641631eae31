// For each photo, the parts of its logit.

const signed = (value) => (value < 0 ? "−" : "+") + Math.abs(value).toFixed(2);

function explanation({ verdict, logit, parts }, row) {
  const largest = Math.max(...parts.map((part) => Math.abs(part.push)), 1e-9);
  const line = ({ number, title, push, grid }) => {
    const bar = element("i", { className: push < 0 ? "against" : "for", style: `width: ${(100 * Math.abs(push)) / largest}%` });
    const place = grid && picture(row, () => closerLook(row, grid), grid);
    const cells = [element("td", {}, place), element("th", {}, title ?? titleOf(number)), element("td", {}, signed(push), bar)];
    return element("tr", {}, ...cells);
  };
  const total = element("tr", { className: "best" }, element("td"), element("th", {}, "Logit"), element("td", {}, signed(logit)));
  const table = element("table", { className: "parts" }, ...parts.map(line), total);
  const image = element("div", { className: "large" }, photo(row));
  return element("section", {}, element("h2", {}, verdict), about(row), element("div", { className: "beside" }, image, table));
}

$("#explanations").append(...data.explanations.map(explanation));
