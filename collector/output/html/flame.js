// The flame graph, with callers on top. Only frames wide enough to see become elements.

const ROW_HEIGHT = 19;
const CHARACTER_WIDTH = 6.4;
const LABEL_PADDING = 8;
const KIND_HUES = { managed: [125, 45], native: [32, 14], kernel: [2, 14] };
const flame = { root: null, focus: null };

function frameColour(frame) {
  if (!KIND_HUES[frame.kind]) return "#d3d8e3";
  const [hue, range] = KIND_HUES[frame.kind];
  const shade = scatter(frame.name);
  const saturation = frame.kind === "managed" ? 45 : 82;
  return `hsl(${hue + range * scatter(frame.module)} ${saturation}% ${70 + 10 * shade}%)`;
}

// A managed name loses its parameters, namespace and outer types, as far as needed to fit.
function frameLabel(frame, width) {
  const fits = (text) => text.length * CHARACTER_WIDTH + LABEL_PADDING < width;
  if (frame.kind !== "managed" || fits(frame.name)) return frame.name;
  let name = frame.name.split("(")[0];
  if (fits(name)) return name;
  for (let i = 0; i < 8; i++) name = name.replace(/`\d+|\[[^[\]]*\]/g, "");
  // Every async method and iterator is called MoveNext; its state machine has the real name.
  name = name.replace(/\+<(.+)>d(__\d+)?\.MoveNext$/, ".$1");
  const short = name.match(/[^.]*\.\.?[^.]*$/)?.[0] ?? name;
  const method = name.match(/\.?[^.]*$/)[0].slice(1) || short;
  return [short, short.replace(/^.*\+/, "")].find(fits) ?? method;
}

function groupFrame(owner, label) {
  return (owner.frame ??= { name: label(owner), module: "", kind: "group" });
}

function buildFlame() {
  const node = (frame, parent) => ({ frame, parent, ns: 0, self: 0, children: new Map() });
  flame.root = flame.focus = node({ name: "all", module: "", kind: "group" }, null);
  const byProcess = view.pid === null && $("process").length > 2;
  const [inverted, byThread] = [$("inverted").checked, $("by-thread").checked];
  eachWeight(view.metric, (thread, stack, ns) => {
    const path = inverted ? framesOf(stack) : framesOf(stack).reverse();
    if (byThread) path.unshift(groupFrame(thread, threadLabel));
    if (byProcess) path.unshift(groupFrame(data.processes[thread.process], processLabel));
    let at = flame.root;
    at.ns += ns;
    for (const frame of path) {
      if (!at.children.has(frame)) at.children.set(frame, node(frame, at));
      at = at.children.get(frame);
      at.ns += ns;
    }
    if (!inverted) at.self += ns;
  });
}

function frameElement(node, depth, left, width, extraClass = "") {
  const box = element("div", {
    class: `frame ${extraClass} ${node.parent && matches(node.frame) ? "match" : ""}`,
    style: `top:${depth * ROW_HEIGHT}px;left:${left}px;width:${width}px;` +
      `background:${frameColour(node.frame)}`,
  });
  if (width > 24) box.textContent = frameLabel(node.frame, width);
  box.node = node;
  return box;
}

function drawFlame() {
  const full = $("flame").clientWidth;
  const ancestors = [];
  for (let node = flame.focus.parent; node; node = node.parent) ancestors.unshift(node);
  const boxes = ancestors.map((node, depth) => frameElement(node, depth, 0, full, "ancestor"));
  const scale = full / (flame.focus.ns || 1);
  let rows = 0;
  (function place(node, depth, left) {
    boxes.push(frameElement(node, depth, left, node.ns * scale));
    rows = Math.max(rows, depth + 1);
    for (const child of [...node.children.values()].sort((a, b) => b.ns - a.ns)) {
      if (child.ns * scale < 1.5) break;
      place(child, depth + 1, left);
      left += child.ns * scale;
    }
  })(flame.focus, ancestors.length, 0);
  replaceAll($("flame"), boxes);
  $("flame").style.height = `${rows * ROW_HEIGHT}px`;
  $("flame-reset").disabled = flame.focus === flame.root;
  const found = matchedTime(flame.focus);
  $("matched").textContent = !view.search ? "" :
    found ? `${percent(found, flame.focus.ns)} matched` : "No match";
}

function matchedTime(node) {
  if (!view.search) return 0;
  if (node.parent && matches(node.frame)) return node.ns;
  let ns = 0;
  for (const child of node.children.values()) ns += matchedTime(child);
  return ns;
}

function zoomFlame(node) {
  flame.focus = node;
  drawFlame();
}

function setUpFlame() {
  $("flame").onclick = ({ target }) => target.node && zoomFlame(target.node);
  $("flame-reset").onclick = () => zoomFlame(flame.root);
  addTooltip($("flame"), ({ target: { node } }) => node && [
    node.frame.name,
    node.frame.module,
    `${amount(node.ns)}, ${percent(node.ns, flame.root.ns)} of all` +
      (node.self ? `; ${amount(node.self)} in itself` : ""),
  ]);
  $("kind-legend").append(...Object.keys(KIND_HUES).map((kind) =>
    legendItem(frameColour({ name: "", module: "", kind }), kind)));
  $("kind-legend").append(element("span", { class: "muted" }, "Click a frame to zoom in"));
}
