const tones = { worse: "leak", inconclusive: "inconclusive", same: "clean", better: "clean" };

function changeTable({ heading, rows }, largest) {
  const cells = ({ name, base, next }) => [
    name,
    size(base),
    size(next),
    signedSize(next - base),
    shareBar(next > base ? "rise" : "fall", Math.abs(next - base) / largest),
  ];
  const figures = ["Base", "New", "Change"].map((title) => [title, "td.number"]);
  return table([[`By ${heading}`, "td"], ...figures, ["", "td.bar"]], rows.map(cells));
}

function resourceCard({ name, base, next, allowed, isCounted, isWorse, isBetter, parts, groups }) {
  const amount = isCounted ? number : size;
  const change = `${next > base ? "+" : ""}${amount(next - base)}`;
  const title = element("h3", isWorse && element("span.badge", "worse"), ` ${capitalized(name)}: ${amount(base)} to ${amount(next)} (${change})`);
  const card = element(`div.card.finding.${isWorse ? "leak" : isBetter ? "clean" : "quiet"}`, title);
  if (isCounted) return card;
  const bar = (label, side) => [label, partsBar(parts.map((part) => ({ ...part, bytes: part[side] })), Math.max(base, next))];
  const visible = parts.filter((part) => Math.max(part.base, part.next) > Math.max(base, next) / 200);
  const largest = Math.max(...groups.flatMap(({ rows }) => rows.map((row) => Math.abs(row.next - row.base))), allowed);
  const tables = () => element("div.changes", groups.map((group) => changeTable(group, largest)));
  card.append(
    element("p.dim", `It may rise by ${size(allowed)}.`),
    element("div.sides", bar("Base", "base"), bar("New", "next")),
    legend(visible),
    lazyDetails("details", element("summary", "What changed"), tables, isWorse || isBetter),
  );
  return card;
}

const remark = (tone, label) => (text) => element(`p.remark.${tone}`, element("b", `${label}: `), text);

followTheme();
document.title = `${capitalized(data.verdict)} \u00b7 stepleak compare`;
document.getElementById("verdict").append(
  element(`div.headline.${tones[data.verdict]}`, element("span.badge", data.verdict), element("h1", capitalized(data.headline))),
  element("p.dim.code", `Base: ${data.base}`),
  element("p.dim.code", `New: ${data.next}`),
  ...data.gaps.map(remark("inconclusive", "Missing")),
  ...data.notes.map(remark("quiet", "Note")),
);
document.getElementById("resources").append(...data.resources.map(resourceCard));
