// Parts that sum to a total. Each has a `key`, which gives its colour.

const swatch = (key) => element("i.swatch", { "data-part": key });
const legend = (parts) => element("p.legend", parts.map(({ key, name }) => element("span", swatch(key), name)));

// One bar, whose full width stands for `scale`. A negative part shortens all the others.
function partsBar(parts, scale) {
  const shown = parts.filter(({ bytes }) => bytes > 0);
  const shrink = sum(parts.map(({ bytes }) => bytes)) / sum(shown.map(({ bytes }) => bytes));
  const piece = ({ key, name, bytes }) =>
    element("span", { "data-part": key, title: `${name}: ${size(bytes)}`, style: `width:${(100 * shrink * bytes) / scale}%` });
  return element("div.parts", { role: "img", "aria-label": shown.map(({ name, bytes }) => `${name} ${size(bytes)}`).join(", ") }, shown.map(piece));
}

const shareBar = (key, share) => element("span.share", { "data-part": key, style: `width:${Math.min(Math.max(100 * share, 0), 100)}%` });
