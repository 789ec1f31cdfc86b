// All ranks in one chart and one map, and a table with those that grow most on top.
const firstRows = 12;

function growthWords(process) {
  const parts = Object.entries(process.growth).map(([unit, bytes]) => `${size(bytes)} per ${unit}`);
  return parts.join(", ") || "none";
}

// What its findings come to over the run, which makes units comparable.
function totalGrowth({ growth, steps, trials, seconds }) {
  return (growth.step ?? 0) * steps + (growth.trial ?? 0) * trials + (growth.second ?? 0) * seconds;
}

function goToMemoryOf(process) {
  if (!Object.keys(process.curves).length) return;
  memory.show(process.index);
  memory.select.focus({ preventScroll: true });
  document.getElementById("memory").scrollIntoView();
}

function ranksChart(mains) {
  const drawn = mains.filter((process) => Object.keys(process.curves).length);
  if (!drawn.length) return null;
  const [leader, ...others] = drawn.filter((process) => process.unit === drawn[0].unit);
  const caption = `All domains: ${leader.name} against ${count(others.length, "other rank")}`;
  const crowd = others.map((process) => totalSeries(process));
  const figure = chart({ series: totalSeries(leader), crowd, unit: leader.unit, caption, trialStarts: leader.trialStarts });
  return element(totalGrowth(leader) > 0 ? "div.leak" : "div.quiet", { style: "--height:200px" }, figure);
}

function ranksMap(mains) {
  const most = Math.max(1, ...mains.map(totalGrowth));
  const cells = mains.map((process) => {
    const heat = totalGrowth(process) > 0 ? 25 + (75 * totalGrowth(process)) / most : 0;
    const title = `${process.name}: ${growthWords(process)}`;
    return element("span", { title, style: `--heat:${heat}%`, click: () => goToMemoryOf(process) });
  });
  const growing = mains.filter((process) => totalGrowth(process) > 0).length;
  const caption = `Ranks with a finding: ${number(growing)} of ${number(mains.length)}. The redder, the more it grows.`;
  const side = mains.length > 256 ? 10 : mains.length > 32 ? 20 : 36;
  return element("div", element("p.dim", caption), element("div.cells", { style: `--side:${side}px`, "aria-hidden": true }, cells));
}

function processTable(processes) {
  const columns = [["Process", "td"], ["Host", "td.whole"], ["Pid", "td.number"], ["Steps", "td.number"], ["Peak", "td.number"], ["Growth", "td.number"], ["Recording", "td.whole"]];
  const row = (process) => [
    [
      element("button", { type: "button", click: () => goToMemoryOf(process) }, process.name),
      process.command && element("div.dim", "a helper: ", element("code", process.command)),
    ],
    process.host,
    String(process.pid),
    number(process.steps),
    size(process.peak),
    growthWords(process),
    process.complete ? "complete" : element("b", "incomplete"),
  ];
  return table(columns, processes.map(row));
}

function showRanks(section) {
  const isMain = (process) => process.role === "main";
  const worstFirst = [...data.processes].sort(
    (a, b) => totalGrowth(b) - totalGrowth(a) || a.complete - b.complete || a.index - b.index,
  );
  const card = section.appendChild(element("div.card"));
  const mains = data.processes.filter(isMain);
  if (mains.length > 1) card.append(element("div.grid.columns", ranksChart(worstFirst.filter(isMain)), ranksMap(mains)));
  else section.querySelector("h2").textContent = document.querySelector('nav a[href="#ranks"]').textContent = "Processes";
  card.append(processTable(worstFirst.slice(0, firstRows)));
  if (worstFirst.length > firstRows) {
    const summary = element("summary", `The other ${number(worstFirst.length - firstRows)}`);
    card.append(lazyDetails("details", summary, () => processTable(worstFirst.slice(firstRows))));
  }
  const leftOut = data.processCount - data.processes.length;
  if (leftOut > 0) card.append(element("p.dim", `Not listed: ${number(leftOut)} more, such as launchers and short-lived children.`));
}
