// The page's data, and the few ways in which the page is built from it.
const data = JSON.parse(document.getElementById("data").textContent);

// `element("p.dim", {title: "..."}, child, "text")`. A string is always text, never markup.
function element(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  const isSvg = tag === "svg" || tag === "path";
  const node = isSvg ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  if (classes.length) node.classList.add(...classes);
  for (const part of parts.flat()) {
    if (!part) continue;
    if (part.constructor !== Object) {
      node.append(part);
      continue;
    }
    for (const [name, value] of Object.entries(part)) {
      if (typeof value === "function") node.addEventListener(name, value);
      else node.setAttribute(name, value);
    }
  }
  return node;
}

function size(bytes, digits = 1) {
  const units = ["B", "kB", "MB", "GB", "TB", "PB"];
  let unit = 0;
  for (; Math.abs(bytes) >= 999.5 && unit + 1 < units.length; unit++) bytes /= 1000;
  const isWhole = unit === 0 || (digits === 1 && Math.abs(bytes) >= 99.95);
  return `${bytes.toFixed(isWhole ? 0 : digits)} ${units[unit]}`;
}

const signedSize = (bytes) => (bytes > 0 ? "+" : "") + size(bytes);
const numberFormat = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });
const number = (value) => numberFormat.format(value);
const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
const capitalized = (text) => text[0].toUpperCase() + text.slice(1);
const sum = (values) => values.reduce((total, value) => total + value, 0);

function runningSums(deltas) {
  let total = 0;
  return deltas.map((delta) => (total += delta));
}

// `options` holds [value, text] pairs.
function fillSelect(select, options, chosen) {
  select.replaceChildren(...options.map(([value, text]) => element("option", { value }, text)));
  select.value = chosen ?? options[0]?.[0];
  return select;
}

const labelled = (text, control) => element("label", text, control);

// Its content is only built when it is first opened.
function lazyDetails(selector, summary, build, isOpen = false) {
  const details = element(selector, summary);
  const fill = () => details.open && details.childElementCount === 1 && details.append(build());
  details.addEventListener("toggle", fill);
  details.open = isOpen;
  fill();
  return details;
}

// `columns` holds [heading, selector of its cells] pairs.
function table(columns, rows) {
  const head = columns.map(([text, cell]) => element(cell.includes("number") ? "th.number" : "th", text));
  const body = rows.map((row) => element("tr", row.map((cell, column) => element(columns[column][1], cell))));
  return element("div.scrolls", element("table", element("thead", element("tr", head)), element("tbody", body)));
}

function followTheme() {
  const root = document.documentElement.dataset;
  const system = matchMedia("(prefers-color-scheme: dark)");
  const follow = () => (root.theme = system.matches ? "dark" : "light");
  system.addEventListener("change", follow);
  follow();
  document.getElementById("theme").addEventListener("click", () => (root.theme = root.theme === "dark" ? "light" : "dark"));
}
