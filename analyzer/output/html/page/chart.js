// Line charts of bytes. A series is {from, to, values}, evenly spaced. The plot is 100 by 100 and stretches.

const seriesOf = (curve) => ({ from: curve.from, to: curve.to, values: runningSums(curve.deltas) });
const positionOf = ({ from, to, values }, point) => from + ((to - from) * point) / Math.max(values.length - 1, 1);

function roundTicks(low, high, wanted, smallestGap) {
  const rough = Math.max((high - low) / wanted, smallestGap);
  const power = 10 ** Math.floor(Math.log10(rough));
  const gap = power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.999);
  const first = Math.ceil(low / gap);
  const length = Math.min(Math.max(Math.floor(high / gap) - first + 1, 0), 2 * wanted);
  return Array.from({ length }, (_, tick) => (first + tick) * gap);
}

// The axis leaves out zero, or a small leak on a large base would look flat. It spans at least 1/2000 of
// the values, so that a few stray bytes do look flat.
function scalesFor(allSeries) {
  let [left, right, low, high] = [Infinity, -Infinity, Infinity, -Infinity];
  for (const { from, to, values } of allSeries) {
    [left, right] = [Math.min(left, from), Math.max(right, to)];
    [low, high] = [Math.min(low, ...values), Math.max(high, ...values)];
  }
  const margin = Math.max((high - low) * 0.08, Math.abs(high) / 4000, 4);
  [low, high] = [low < 0 ? low - margin : Math.max(low - margin, 0), high + margin];
  const x = (position) => (100 * (position - left)) / (right - left || 1);
  const y = (bytes) => 100 - (100 * (bytes - low)) / (high - low);
  return { left, right, low, high, x, y };
}

function lineThrough(series, { x, y }) {
  const points = series.values.map((bytes, at) => `${x(positionOf(series, at)).toFixed(2)},${y(bytes).toFixed(2)}`);
  return `M${points.join(" ")}${points.length === 1 ? "H100" : ""}`;
}

function drawAxes(plot, svg, scales, unit, amount = size) {
  const ticks = roundTicks(scales.low, scales.high, 5, 1);
  const areDistinct = (digits) => new Set(ticks.map((bytes) => amount(bytes, digits))).size === ticks.length;
  const digits = [1, 2, 3].find(areDistinct) ?? 4;
  for (const bytes of ticks) {
    svg.append(element("path.rule", { d: `M0,${scales.y(bytes)}H100` }));
    plot.append(element("span.y", { style: `bottom:${100 - scales.y(bytes)}%` }, amount(bytes, digits)));
  }
  for (const position of roundTicks(scales.left, scales.right, 5, unit === "second" ? 0.01 : 1)) {
    plot.append(element("span.x", { style: `left:${scales.x(position)}%` }, number(position)));
  }
  svg.append(element("path.rule", { d: "M0,100H100" }));
  plot.append(element("span.axis", `${unit}s`));
}

function drawTrials(plot, svg, scales, starts) {
  const places = starts.map((start) => Math.max(scales.x(start), 0)).filter((place) => place <= 100);
  svg.append(element("path.trials", { d: places.map((place) => `M${place},0V100`).join("") }));
  if (places.length > 12) return;
  let labelEnd = 0;
  places.forEach((place, trial) => {
    if (place < labelEnd) return;
    labelEnd = place + 12;
    plot.append(element("span.trial", { style: `left:${place}%` }, `T${trial + 1}`));
  });
}

const moment = (position, unit) => (unit === "second" ? `${number(position)} s` : `${unit} ${number(Math.round(position))}`);

// The pointer and the arrow keys move a cursor among the `places`. What `describe` says of one is read out above the plot.
function addCursor(plot, svg, readout, places, describe) {
  const cursor = svg.appendChild(element("path.cursor"));
  const resting = readout.textContent;
  const last = places.length - 1;
  let point = last;
  const moveTo = (wanted) => {
    point = Math.min(Math.max(wanted, 0), last);
    cursor.setAttribute("d", `M${places[point]},0V100`);
    readout.textContent = describe(point);
  };
  const rest = () => {
    cursor.removeAttribute("d");
    readout.textContent = resting;
  };
  plot.addEventListener("pointermove", (event) => {
    const box = plot.getBoundingClientRect();
    const distances = places.map((place) => Math.abs(place - (100 * (event.clientX - box.left)) / box.width));
    moveTo(distances.indexOf(Math.min(...distances)));
  });
  plot.addEventListener("keydown", (event) => {
    const wanted = { ArrowLeft: point - 1, ArrowRight: point + 1, Home: 0, End: last }[event.key];
    if (wanted === undefined) return;
    event.preventDefault();
    moveTo(wanted);
  });
  plot.addEventListener("focus", () => moveTo(point));
  plot.addEventListener("pointerleave", rest);
  plot.addEventListener("blur", rest);
}

function emptyChart(caption) {
  const svg = element("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": true });
  const plot = element("div.plot", { tabindex: 0, role: "img", "aria-label": caption }, svg);
  const readout = element("figcaption.readout", { "aria-live": "polite" }, caption);
  return { figure: element("figure.chart", readout, plot), plot, svg, readout };
}

// `crowd` holds further series, drawn behind, and faintly if they are many.
function chart({ series, unit, caption, trialStarts = [], crowd = [] }) {
  const scales = scalesFor([series, ...crowd]);
  const { figure, plot, svg, readout } = emptyChart(caption);
  drawAxes(plot, svg, scales, unit);
  if (trialStarts.length > 1) drawTrials(plot, svg, scales, trialStarts);
  const line = lineThrough(series, scales);
  if (crowd.length) svg.append(element(crowd.length > 8 ? "path.crowd.dense" : "path.crowd", { d: crowd.map((one) => lineThrough(one, scales)).join("") }));
  else svg.append(element("path.area", { d: `${line}V100H0Z` }));
  svg.append(element("path.line", { d: line }));
  const { values } = series;
  const describe = (at) => `${moment(positionOf(series, at), unit)}: ${size(values[at], 2)} (${signedSize(values[at] - values[0])})`;
  addCursor(plot, svg, readout, values.map((_, at) => scales.x(positionOf(series, at))), describe);
  return figure;
}
