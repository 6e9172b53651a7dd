// Building elements. Text only ever enters the page as text nodes and attribute values, never as markup.

const COLOURS = { ink: "#1c2530", muted: "#5d6b7a", faint: "#b4bec9", blue: "#0072b2", sky: "#7cc0e8", orange: "#d55e00" };
const byId = (id) => document.getElementById(id);
const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

const h = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const s = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const show = (element, ...children) => element.replaceChildren(...present(children));

// Figures are styled by attributes alone, so that a saved one looks the same.
function figure([x, y, width, height], attributes, ...children) {
  const frame = { viewBox: `${x} ${y} ${width} ${height}`, width, height, role: "img" };
  return s("svg", { ...frame, "font-family": "Helvetica, Arial, sans-serif", ...attributes }, children);
}

function saveButton(label, name, currentFigure) {
  const onclick = () => {
    const text = new XMLSerializer().serializeToString(currentFigure());
    const href = URL.createObjectURL(new Blob([text], { type: "image/svg+xml" }));
    h("a", { href, download: `${name.replace(/[^\p{L}\p{N}_-]+/gu, "_").slice(-100)}.svg` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60000);
  };
  return h("button", { class: "tool", onclick }, label);
}

async function unpack(element) {
  const text = atob(element.textContent);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

const fixed = (value, decimals) => (value == null ? "–" : value.toFixed(decimals).replace(/^-(?=[0.]*$)/, "").replace("-", "−"));
const counted = (count, noun, plural = `${noun}s`) => `${count.toLocaleString("en")} ${count === 1 ? noun : plural}`;
// Rounded down, so that nothing reads as certain, or as having reached a threshold that it missed.
const chance = (value) => fixed(Math.min(Math.floor(value * 100 + 1e-9), 99) / 100, 2);
const bar = (share) => h("span", { class: "bar" }, h("span", { style: `width: ${Math.max(0, Math.min(1, share)) * 100}%` }));

function formulaOf(text, sign = "") {
  const parts = text.split(/(\d+)/).map((part, i) => (i % 2 ? h("sub", {}, part) : part));
  return h("span", {}, parts, sign && h("sup", {}, sign.replace("-", "−")));
}

function confidenceBadge(confidence, sure) {
  const kind = confidence >= sure ? "good" : confidence >= 0.5 ? "caution" : "";
  return h("span", { class: `badge ${kind}`, title: "The probability that this is the compound" }, chance(confidence));
}

// Columns are [title, cell of a row, whether it is a number].
function dataTable(columns, rows, attributesOf = () => ({})) {
  const cell = (tag, isNumber, content) => h(tag, { class: isNumber ? "number" : null }, content);
  return h("div", { class: "scroll" }, h("table", {},
    h("thead", {}, h("tr", {}, columns.map(([title, , isNumber]) => cell("th", isNumber, title)))),
    h("tbody", {}, rows.map((row) =>
      h("tr", attributesOf(row), columns.map(([, value, isNumber]) => cell("td", isNumber, value(row))))))));
}
