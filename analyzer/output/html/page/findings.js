const openFindings = 3;

// What each kind of holder means, and what stands before the first object of its path.
const holderKinds = {
  python: { meaning: "A module, frame or thread reaches it" },
  cycle: { meaning: "It is garbage that waits for a collection", origin: "a cycle" },
  native: { meaning: "References that Python cannot see keep it", origin: "native code" },
  lost: { meaning: "Nothing in the process points to it", origin: "no pointer" },
  unknown: { meaning: "The holder is not known" },
};

// In a path, objects alternate with the steps between them: `.name`, `[0]`, `key` or `variable x`.
const isStep = (word) => /^(\.\w|\[|key$|variable )/.test(word);

// A box for each object, with its step written on the arrow that leads to it.
function pathDiagram(words, origin) {
  const links = origin ? [element("li.nothing", element("code", origin))] : [];
  let step = "";
  words.forEach((word, at) => {
    if (at > 0 && !step && isStep(word) && at + 1 < words.length) {
      step = word;
      return;
    }
    links.push(element("li", links.length > 0 && element("span.arrow", step), element("code", word)));
    step = "";
  });
  return element("ol.path", links);
}

function holderDiagram({ kind, detail, path, others }) {
  const { meaning, origin } = holderKinds[kind];
  return [
    element("h4", "Held by"),
    element("p", element("b", kind), ` \u00b7 ${detail ? capitalized(detail) : meaning}.`),
    path.length > 0 && pathDiagram(path, origin),
    others.length > 0 && element("p.dim", "These must let go too:"),
    ...others.map((names) => pathDiagram(names)),
  ];
}

function sourceFigure({ place, line, first, lines, problem }) {
  const indents = lines.filter((text) => text.trim()).map((text) => text.search(/\S/));
  const rows = lines.map((text, offset) =>
    element(first + offset === line ? "mark" : "span", { "data-line": first + offset }, text.slice(Math.min(...indents))),
  );
  const body = problem ? element("p.dim", problem) : element("pre", rows);
  return element("figure.source", element("figcaption.code", place), body);
}

function objectTable(objects, unit) {
  const columns = [["Type", "td.code"], [`Per ${unit}`, "td.number"], ["Bytes", "td.number"]];
  const name = ({ type, tensor }) => [type, tensor && element("div.dim", tensor)];
  return table(columns, objects.map((object) => [name(object), object.count, size(object.bytes)]));
}

function growthCurve(finding) {
  const process = processByIndex.get(finding.process);
  const stretch = `${finding.unit}s ${number(finding.from)} to ${number(finding.to)}`;
  const where = process && data.processes.length > 1 ? ` in ${process.name}` : "";
  const trialStarts = process?.unit === finding.unit ? process.trialStarts : [];
  const caption = `Live bytes${where}, growing over ${stretch}`;
  return chart({ series: seriesOf(finding.curve), unit: finding.unit, caption, trialStarts });
}

function findingBody(finding) {
  const titled = (title, isThere, build) => (isThere ? [element("h4", title), build()].flat() : []);
  const { sites, siteCount } = finding;
  const objects = finding.objects.filter((object, at) => object.bytes !== 0 || (at === 0 && object.count !== "0"));
  const summed = finding.processCount > 1 ? `, summed over ${number(finding.processCount)} processes` : "";
  const hasFlame = sites.length > 0 && data.details.some((look) => look.process === finding.process);
  const left = element(
    "div",
    holderDiagram(finding.holder),
    titled("Next", finding.advice, () => element("p.advice", capitalized(finding.advice))),
    titled(finding.hasLoser ? "Lost at, and allocated at" : "Allocated at", finding.sources.length, () => finding.sources.map(sourceFigure)),
  );
  const right = element(
    "div",
    titled("Growth", finding.curve, () => growthCurve(finding)),
    titled(`Objects kept${summed}`, objects.length, () => objectTable(objects, finding.unit)),
    titled(`Stacks, in bytes per ${finding.unit}${summed}`, sites.length, () => siteRows(sites, sum(sites.map((site) => site.bytes)))),
    siteCount > sites.length && element("p.dim", `And ${count(siteCount - sites.length, "smaller site")}.`),
    hasFlame && element("p", element("a", { href: "#flame", click: () => flame.show(finding) }, "Show in the flame graph")),
  );
  return element("div.grid.columns", left, right);
}

function findingCard(finding, position) {
  const standing = finding.gating ? "over the limit" : finding.excuse ? "excused" : "under the limit";
  const facts = [finding.growth, finding.excuse, finding.id].filter(Boolean).join(" \u00b7 ");
  const title = element("h3", `${position + 1}. ${finding.summary}`);
  const summary = element("summary", element("div", title, element("span.badge", standing), element("span.dim", facts)));
  const isOpen = finding.gating && position < openFindings;
  const card = lazyDetails(`details.card.finding.${finding.gating ? "leak" : "quiet"}`, summary, () => findingBody(finding), isOpen);
  card.id = `finding-${finding.id}`;
  return card;
}

function showFindings(section) {
  section.append(...data.findings.map(findingCard));
  const leftOut = data.findingCount - data.findings.length;
  if (leftOut > 0) section.append(element("p.dim", `And ${number(leftOut)} more, which stepleak report --all lists.`));
  if (data.findingCount === 0) {
    section.append(element("p.card", data.verdict === "clean" ? "Nothing keeps growing." : "None in what was recorded."));
  }
  if (data.levelledOff.length) section.append(element("p.dim", `Levelled off: ${data.levelledOff.join(", ")}.`));
}
