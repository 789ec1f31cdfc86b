// The growth between two moments, by stack, with callers on top.
const rowHeight = 20;
const narrowestShare = 0.002;

const longestUnfolded = 3;
const foldedFrames = { text: "\u22ef library frames", style: "label" };

// A trainer puts dozens of its own frames above each of the user's, which would push those out of sight.
function foldLibraries(stack, isWanted) {
  const folded = [];
  let run = [];
  for (const frame of stack) {
    if (!frame.isUser && !isWanted(frame)) {
      run.push(frame);
      continue;
    }
    if (run.length > longestUnfolded) run = [run[0], foldedFrames];
    if (folded.length > 0 || run.some((one) => one.kind !== "native")) folded.push(...run);
    folded.push(frame);
    run = [];
  }
  return [...folded, ...run];
}

// Each takes a stack, outermost first, and gives the frames to draw.
const frameViews = {
  folded: ["Callers in libraries folded", foldLibraries],
  all: ["All, Python and native", (stack) => stack],
  python: ["Python only", (stack) => stack.filter((frame) => frame.kind !== "native")],
  user: ["Your code only", (stack) => stack.filter((frame) => frame.isUser || frame.kind === "label")],
};

// Each stack counts with its net change, so what one stack frees does not hide what another gains.
function growthTree(look, { from, to, domain, view, sign }) {
  const branch = (frame, parent) => ({ frame, parent, bytes: 0, children: new Map() });
  const root = branch({ text: sign > 0 ? "all that grew" : "all that shrank", style: "label" }, null);
  root.net = 0;
  for (const [rowDomain, node, deltas] of look.rows) {
    if (domain !== allDomains && rowDomain !== domain) continue;
    const change = sum(deltas.slice(0, to + 1)) - sum(deltas.slice(0, from + 1));
    root.net += change;
    if (sign * change <= 0) continue;
    let at = root;
    at.bytes += sign * change;
    for (const frame of view(stackOf(node).reverse())) {
      if (!at.children.has(frame)) at.children.set(frame, branch(frame, at));
      at = at.children.get(frame);
      at.bytes += sign * change;
    }
  }
  return root;
}

// The boxes of `top` and below it that are wide enough to see, after the chain of its callers.
function layOut(top) {
  const boxes = [];
  for (let at = top.parent; at; at = at.parent) boxes.unshift({ branch: at, left: 0, width: 1 });
  boxes.forEach((box, depth) => (box.depth = depth));
  const waiting = [{ branch: top, left: 0, width: 1, depth: boxes.length }];
  for (const box of waiting) {
    let left = box.left;
    for (const branch of [...box.branch.children.values()].sort((a, b) => b.bytes - a.bytes)) {
      const width = branch.bytes / top.bytes;
      if (width >= narrowestShare) waiting.push({ branch, left, width, depth: box.depth + 1 });
      left += width;
    }
  }
  return [...boxes, ...waiting];
}

// A stack that matches at several depths counts once.
function matchingBytes(root, matches) {
  let bytes = 0;
  const waiting = [...root.children.values()];
  for (const branch of waiting) {
    if (matches(branch.frame)) bytes += branch.bytes;
    else waiting.push(...branch.children.values());
  }
  return bytes;
}

// The stretch in which the finding grows, or else the last three quarters of the run's best unit.
function momentsFor({ moments }, finding) {
  const pointsIn = (unit) => [...moments.keys()].filter((index) => unit in moments[index]);
  const within = (index) => moments[index][finding.unit] >= finding.from && moments[index][finding.unit] <= finding.to;
  const stretch = finding ? pointsIn(finding.unit).filter(within) : [];
  if (stretch.length > 1) return [stretch[0], stretch.at(-1)];
  const points = ["step", "trial", "second"].map(pointsIn).find((found) => found.length > 1);
  return points ? [points[points.length >> 2], points.at(-1)] : [0, moments.length - 1];
}

const flame = {
  start(section) {
    const select = (id, options = []) => fillSelect(element("select", { id, change: () => this.rebuild() }), options);
    this.process = processControl("flame-process", () => this.showProcess(Number(this.process.control.value)));
    this.from = select("flame-from");
    this.to = select("flame-to");
    this.domain = select("flame-domain");
    this.frames = select("flame-frames", Object.entries(frameViews).map(([key, [text]]) => [key, text]));
    this.sign = select("flame-sign", [[1, "What grew"], [-1, "What shrank"]]);
    this.search = element("input", { id: "flame-search", type: "search", placeholder: "function or file", input: () => this.find() });
    this.total = element("p", { id: "flame-total", "aria-live": "polite" });
    this.status = element("p.code.dim", { id: "flame-status" });
    this.canvas = element("div", { keydown: (event) => this.press(event) });

    const names = { From: this.from, To: this.to, Show: this.sign, Domain: this.domain, Frames: this.frames, Search: this.search };
    const controls = Object.entries(names).map(([text, control]) => labelled(text, control));
    const key = { user: "your code", python: "Python", native: "native", match: "match" };
    const help = element(
      "p.key.dim",
      Object.entries(key).map(([style, text]) => element(`span.${style}`, text)),
      " Click or Enter zooms, Escape zooms out, arrow keys move, / searches.",
    );
    const graph = element("div.flames", this.canvas);
    section.append(element("div.card", element("div.controls", this.process, controls), this.total, this.status, graph, help));
    this.showProcess(0);
  },

  showProcess(position, finding) {
    this.look = data.details[position];
    finding ??= data.findings.find((one) => one.process === this.look.process);
    const moments = this.look.moments.map((moment, index) => [index, moment.name]);
    const domains = [...new Set(this.look.rows.map(([domain]) => domain))];
    const [from, to] = momentsFor(this.look, finding);
    this.process.control.value = position;
    fillSelect(this.from, moments, from);
    fillSelect(this.to, moments, to);
    fillSelect(this.domain, [[allDomains, "All"], ...domains.map((domain) => [domain, capitalized(data.domains[domain])])]);
    this.rebuild();
  },

  show(finding) {
    this.sign.value = 1;
    this.search.value = stackOf(finding.sites[0].node).find((frame) => frame.isUser)?.text ?? "";
    this.showProcess(data.details.findIndex((look) => look.process === finding.process), finding);
  },

  rebuild() {
    const [from, to, sign] = [this.from, this.to, this.sign].map((select) => Number(select.value));
    const matches = this.matcher();
    const view = (stack) => frameViews[this.frames.value][1](stack, matches);
    this.root = growthTree(this.look, { from, to, sign, view, domain: this.domain.value });
    this.draw(this.root);
  },

  draw(top) {
    this.boxes = this.root.bytes > 0 ? layOut(top) : [];
    const height = this.boxes.length ? (this.boxes.at(-1).depth + 1) * rowHeight : 0;
    const buttons = new DocumentFragment();
    for (const box of this.boxes) buttons.append((box.button = this.buttonFor(box, box.branch === top)));
    this.canvas.replaceChildren(buttons);
    this.canvas.style.height = `${height}px`;
    this.status.textContent = "";
    this.mark();
  },

  buttonFor({ branch, left, width, depth }, isTabStop) {
    const words = `${size(branch.bytes)} (${((100 * branch.bytes) / this.root.bytes).toFixed(1)}%)  ${branch.frame.text}`;
    const describe = () => (this.status.textContent = words);
    const style = `left:${100 * left}%;width:${100 * width}%;top:${depth * rowHeight}px`;
    const events = { click: () => this.zoom(branch), pointerenter: describe, focus: describe };
    const attributes = { style, title: words, "aria-label": words, tabindex: isTabStop ? 0 : -1 };
    return element(`button.${branch.frame.style}`, attributes, events, width > 0.02 && branch.frame.text);
  },

  zoom(branch) {
    this.draw(branch);
    this.boxes.find((box) => box.branch === branch).button.focus();
  },

  matcher() {
    // A label has two spaces where its box shows one.
    const plain = (text) => text.trim().toLowerCase().replace(/\s+/g, " ");
    const wanted = plain(this.search.value);
    return (frame) => wanted !== "" && frame !== foldedFrames && plain(frame.text).includes(wanted);
  },

  // Frames that match are never folded.
  find() {
    if (this.frames.value === "folded") this.rebuild();
    else this.mark();
  },

  mark() {
    const matches = this.matcher();
    for (const { branch, button } of this.boxes) button.classList.toggle("match", matches(branch.frame));
    const verb = this.sign.value === "1" ? "grew" : "shrank";
    const total = this.root.bytes > 0 ? `These stacks ${verb} by ${size(this.root.bytes)}` : `Nothing ${verb}`;
    const found = this.search.value.trim() && ` Matching the search: ${size(matchingBytes(this.root, matches))}.`;
    this.total.textContent = `${total}; the net change is ${signedSize(this.root.net)}.${found}`;
  },

  press(event) {
    const here = this.boxes.find((box) => box.button === event.target);
    const row = this.boxes.filter((box) => box.depth === here.depth);
    const moves = {
      ArrowUp: this.boxes.find((box) => box.branch === here.branch.parent),
      ArrowDown: this.boxes.find((box) => box.branch.parent === here.branch),
      ArrowLeft: row[row.indexOf(here) - 1],
      ArrowRight: row[row.indexOf(here) + 1],
    };
    if (event.key === "Escape") this.zoom(this.root);
    if (!(event.key in moves)) return;
    event.preventDefault();
    const next = moves[event.key] ?? here;
    for (const box of this.boxes) box.button.tabIndex = box === next ? 0 : -1;
    next.button.focus();
  },
};
