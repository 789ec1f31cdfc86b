// Each resource over time, stacked by the parts of its account.

// The axis starts at zero. It takes in the limit and the forecast where they are near enough to leave the rest readable.
function historyScales({ positions, limit }, totals, forecast) {
  const [left, end] = [positions[0], positions.at(-1)];
  const span = end - left || 1;
  const right = end + (forecast ? Math.min(forecast.after, forecast.after < 2 * span ? 2 * span : span / 3) : 0);
  const projected = forecast ? totals.at(-1) + ((limit - totals.at(-1)) * (right - end)) / (forecast.after || 1) : 0;
  const top = Math.max(...totals, projected, 1);
  const high = 1.08 * (limit > 0 && limit < 3 * top ? Math.max(limit, top) : top);
  const x = (position) => (100 * (position - left)) / (right - left || 1);
  return { left, right, low: 0, high, projected, x, y: (value) => 100 - (100 * value) / high };
}

function historyCard(history) {
  const { name, positions, layers, limit, unit, isCounted } = history;
  const forecast = data.verdict === "leak" && limit > 0 && history.forecast;
  const amount = isCounted ? number : size;
  const totals = positions.map((_, at) => sum(layers.map(({ values }) => values[at])));
  const scales = historyScales(history, totals, forecast);
  const point = (value, at) => `${scales.x(positions[at]).toFixed(2)},${scales.y(value).toFixed(2)}`;
  const used = limit > 0 ? ` of ${amount(limit)} (${number(Math.round((1000 * totals.at(-1)) / limit) / 10)}%)` : "";
  const caption = `${amount(totals.at(-1))}${used}${forecast ? `, and full in about ${forecast.words}` : " at the end"}`;
  const { figure, plot, svg, readout } = emptyChart(caption);
  drawAxes(plot, svg, scales, unit, amount);

  // A negative part, such as a remainder, is taken off the top.
  let below = positions.map(() => 0);
  for (const { key, values } of layers) {
    const above = values.map((value, at) => Math.min(below[at] + Math.max(value, 0), totals[at]));
    svg.append(element("path.layer", { "data-part": key, d: `M${above.map(point).join(" ")} ${below.map(point).reverse().join(" ")}Z` }));
    below = above;
  }
  if (limit > 0 && limit < scales.high) {
    svg.append(element("path.limit", { d: `M0,${scales.y(limit)}H100` }));
    plot.append(element("span.limit", { style: `bottom:${100 - scales.y(limit)}%` }, "limit"));
  }
  if (forecast) svg.append(element("path.forecast", { d: `M${point(totals.at(-1), totals.length - 1)} 100,${scales.y(scales.projected)}` }));
  const parts = (at) => layers.map((layer) => `${layer.name} ${amount(layer.values[at])}`).join(", ");
  addCursor(plot, svg, readout, positions.map(scales.x), (at) => `${moment(positions[at], unit)}: ${amount(totals[at])} = ${parts(at)}`);
  return element("div.card", element("h3", capitalized(name)), figure, legend(layers));
}

// What is counted is only worth a picture if it changes.
function showResources(section) {
  const cards = element("div.grid", { style: "--cell:440px" });
  const note = element("p.dim");
  const draw = () => {
    const { histories } = data.details[Number(process.control.value)];
    const isFlat = ({ isCounted, layers, name }) => {
      const totals = layers[0]?.values.map((_, at) => sum(layers.map(({ values }) => values[at]))) ?? [0];
      return (isCounted || name === "shared memory") && Math.max(...totals) - Math.min(...totals) < (isCounted ? 6 : 8e6);
    };
    cards.replaceChildren(...histories.filter((one) => !isFlat(one)).map(historyCard));
    const flat = histories.filter(isFlat).map(({ name }) => name);
    note.textContent = flat.length ? `These hardly change: ${flat.join(", ")}.` : "";
  };
  const process = processControl("resources-process", draw);
  section.append(element("div.controls", process), cards, note);
  draw();
}
