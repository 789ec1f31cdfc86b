function liveSetCard(title, when, { bytes, sites, rest }) {
  return element(
    "div.card",
    element("h3", `${title}: ${size(bytes)}`),
    element("p.dim", when),
    siteRows(sites, bytes),
    rest > 0 && element("p.dim", `And ${size(rest)} from other lines.`),
  );
}

function peakCard(peak) {
  const when = `After ${peak.steps > 0 ? `${count(peak.steps, "step")} and ` : ""}${number(peak.seconds)} s`;
  return liveSetCard(capitalized(peak.pool), peak.exact ? when : `${when}; the highest snapshot`, peak);
}

function compositionCard({ title, total, rows, notes }) {
  const parts = rows.filter(({ depth }) => depth === 0);
  const largest = Math.max(...parts.map(({ bytes }) => bytes));
  const cells = ({ depth, bytes, name, key }) => [
    element(depth ? "span.dim" : "span", { style: `display:block;padding-left:${depth ? 6 + 14 * depth : 0}px` }, !depth && swatch(key), name),
    size(bytes),
    shareBar(key, bytes / largest),
  ];
  const columns = [["Part", "td"], ["Size", "td.number"], ["", "td.bar"]];
  const remarks = notes.map((note) => element("p.dim", `${capitalized(note)}.`));
  return element("div.card.composition", element("h3", title), partsBar(parts, total), table(columns, rows.map(cells)), remarks);
}

// The host runs ahead of a GPU, so the order of allocations says more than their times.
function courseCard({ pool, step, end, heights, phases }) {
  const keys = { "in forward": "activations", "in backward": "gradients", "in the update": "optimizer" };
  const top = Math.max(...heights);
  const x = (at) => (100 * at) / heights.length;
  const scales = { left: 0, right: 100, low: 0, high: 1.08 * top, x: (share) => share, y: (bytes) => 100 - (100 * bytes) / (1.08 * top || 1) };
  const { figure, plot, svg, readout } = emptyChart(`${capitalized(pool)} rise to ${size(top)}, and end at ${size(end)}`);
  drawAxes(plot, svg, scales, "% of the step's allocation");
  const kinds = [...new Set(phases)].map((phase) => ({ phase, key: keys[phase] ?? "other", name: `made ${phase || "elsewhere"}` }));
  for (const { phase, key } of kinds) {
    const bars = heights.map((bytes, at) => (phases[at] === phase ? `M${x(at)},100V${scales.y(bytes)}H${x(at + 1)}V100Z` : ""));
    svg.append(element("path.layer", { "data-part": key, d: bars.join("") }));
  }
  addCursor(plot, svg, readout, heights.map((_, at) => x(at + 0.5)), (at) => `${size(heights[at])} ${phases[at]}`);
  return element("div.card.course", element("h3", `The rise and fall of step ${number(step)}`), figure, legend(kinds));
}

function showPeaks(section) {
  const content = element("div");
  const draw = () => {
    const { failure, peaks, compositions, course } = data.details[Number(process.control.value)];
    const cards = [failure && liveSetCard("When memory ran out", "On the device that refused", failure), ...peaks.map(peakCard)];
    const pictures = [...compositions.map(compositionCard), course && courseCard(course)];
    const grids = [pictures, cards].map((list) => element("div.grid", { style: "--cell:440px" }, list));
    content.replaceChildren(...grids);
  };
  const process = processControl("peak-process", draw);
  section.append(element("div.controls", process), content);
  draw();
}
