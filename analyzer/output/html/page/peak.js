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

function showPeaks(section) {
  const content = element("div");
  const draw = () => {
    const { failure, peaks, accounts } = data.details[Number(process.control.value)];
    const cards = [failure && liveSetCard("When memory ran out", "On the device that refused", failure), ...peaks.map(peakCard)];
    content.replaceChildren(element("div.grid", { style: "--cell:440px" }, cards), ...accounts.map((line) => element("p.dim", `${line}.`)));
  };
  const process = processControl("peak-process", draw);
  section.append(element("div.controls", process), content);
  draw();
}
