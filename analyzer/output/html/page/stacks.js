// Stacks are nodes of one tree: [parent, frame]. Node 0 is the empty stack.
const frames = data.frames.map(([name, place, kind, isUser]) => {
  const text = place && !name.startsWith(place) ? `${name}  ${place}` : name;
  return { name, kind, isUser, text, style: isUser ? `${kind}.user` : kind };
});

// Innermost first.
function stackOf(node) {
  const stack = [];
  for (; node !== 0; node = data.nodes[node][0]) stack.push(frames[data.nodes[node][1]]);
  return stack;
}

function stackList(node) {
  const lines = stackOf(node).map((frame) => element(`li.${frame.style}`, frame.text));
  return element("ol.stack.code", lines.length ? lines : element("li.label", "These blocks were given no stack."));
}

// A row for each site, with a bar for its share. It opens on the whole stack.
function siteRows(sites, total) {
  const areMixed = sites.some((site) => site.domain !== sites[0].domain);
  return sites.map((site) => {
    const share = Math.min(Math.max((100 * site.bytes) / total || 0, 0), 100);
    const look = { style: `--share:${share}%`, title: data.domains[site.domain] };
    const inner = stackOf(site.node).find((frame) => frame.kind === "python");
    const place = element("code", site.place, inner && !inner.isUser && element("span.dim", ` \u2192 ${inner.name}`));
    const domain = areMixed && element("span.domain.dim", data.domains[site.domain]);
    const summary = element("summary", look, element("span.number", size(site.bytes)), place, domain);
    return lazyDetails("details.site", summary, () => stackList(site.node));
  });
}
