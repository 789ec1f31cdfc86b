function runFacts() {
  const mains = data.processes.filter((process) => process.role === "main");
  const [first] = mains;
  const look = data.details.find((one) => processByIndex.get(one.process).role === "main") ?? data.details[0];
  const facts = [
    first?.steps > 0 && count(first.steps, "step"),
    first?.trials > 1 && count(first.trials, "trial"),
    first && `${number(first.seconds)} s`,
    mains.length > 1 && count(mains.length, "rank"),
    look && (look.exact ? "exact mode" : "default mode"),
    `read from ${data.dump}`,
  ];
  return [element("p.dim", facts.filter(Boolean).join(" \u00b7 ")), element("p.dim.code", data.run)];
}

function showVerdict(header) {
  const headlines = { leak: capitalized(data.leak), clean: "No leak over the limits", inconclusive: "This run could have hidden a leak" };
  const remark = ({ label, text }) =>
    element(`p.remark.${label === "Note" ? "quiet" : "inconclusive"}`, element("b", `${label}: `), text);
  const leftOut = data.remarkCount - data.remarks.length;
  const failure = data.details[0]?.failure;
  const parts = element(
    "div",
    element(`div.headline.${data.verdict}`, element("span.badge", data.verdict), element("h1", headlines[data.verdict])),
    data.verdict !== "inconclusive" && element("p", `${data.sentence} ${data.forecast}`),
    runFacts(),
    failure && element("pre.remark.leak", failure.text),
    data.remarks.map(remark),
    leftOut > 0 && element("p.dim", `And ${number(leftOut)} more, which stepleak report --all lists.`),
  );
  header.append(parts);
  document.title = `${capitalized(data.verdict)}: ${data.dump} \u00b7 stepleak`;
}

function showSection(id, hasContent, show) {
  const section = document.getElementById(id);
  section.hidden = document.querySelector(`nav a[href="#${id}"]`).hidden = !hasContent;
  if (hasContent) show(section);
}

followTheme();
showVerdict(document.getElementById("verdict"));
showSection("resources", data.details.some((look) => look.histories.length), showResources);
showSection("findings", true, showFindings);
showSection("memory", data.details.length > 0, (section) => memory.start(section));
showSection("flame", data.details.length > 0, (section) => flame.start(section));
showSection("ranks", data.processes.length > 1, showRanks);
showSection("peak", data.details.length > 0, showPeaks);

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || !flame.search || event.target.matches("input, select")) return;
  event.preventDefault();
  flame.search.focus();
});
