// A chart for each domain, each on its own scale.

// All of a process's curves have the same points. Undefined if it has none.
function totalSeries(process, domain = allDomains) {
  const chosen = Object.entries(process.curves).filter(([name]) => domain === allDomains || name === domain);
  const all = chosen.map(([, curve]) => seriesOf(curve));
  return all[0] && { ...all[0], values: all[0].values.map((_, at) => sum(all.map(({ values }) => values[at] ?? 0))) };
}

function domainCard(process, domain) {
  const series = totalSeries(process, domain);
  const [first, last] = [series.values[0], series.values.at(-1)];
  const caption = `${size(last)} at the end (${signedSize(last - first)})`;
  const title = element("h3", domain === allDomains ? "All domains" : capitalized(data.domains[domain]));
  const figure = chart({ series, unit: process.unit, caption, trialStarts: process.trialStarts });
  return element("div.card", { "data-domain": domain }, title, figure);
}

const memory = {
  select: element("select", { id: "memory-process", change: () => memory.show(Number(memory.select.value)) }),
  charts: element("div.grid"),
  note: element("p.dim"),

  start(section) {
    const options = data.processes.filter((process) => Object.keys(process.curves).length);
    fillSelect(this.select, options.map((process) => [process.index, process.name]));
    if (options.length > 1) section.append(element("div.controls", labelled("Process", this.select)));
    section.append(this.charts, this.note);
    this.show(data.details[0].process);
  },

  show(index) {
    const process = processByIndex.get(index);
    const domains = Object.keys(process.curves).filter((domain) => process.curves[domain].deltas.some(Boolean));
    this.select.value = index;
    this.charts.replaceChildren(...(domains.length > 1 ? [allDomains, ...domains] : domains).map((one) => domainCard(process, one)));
    const look = data.details.find((one) => one.process === index);
    const trials = process.trials > 1 && `Dashed lines mark where trials start${look ? `: at ${look.trialBoundary}` : ""}.`;
    const steps = look?.stepBoundary && `Steps are ${look.stepBoundary}.`;
    this.note.textContent = ["Each chart has its own scale.", steps, trials].filter(Boolean).join(" ");
  },
};
