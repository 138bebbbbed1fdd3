
const ROWS = 25; // Of types, or of one group's children, at a time.
const compared = Boolean(data.baseline);

const types = data.types.map(([title, module, isObject, count, bytes, retained, bytesBefore]) => ({
  title, module, isObject, count, bytes, retained, growth: bytes - bytesBefore, groups: [],
}));

const everything = { children: [], depth: -1 };
const groups = new Map([[0, everything]]);
for (const [id, parentId, type, count, retained, reached, before] of data.groups) {
  const parent = groups.get(parentId);
  const group = {
    parent, type: types[type], count, retained, reached, growth: reached - before,
    children: [], depth: parent.depth + 1,
  };
  groups.set(id, group);
  parent.children.push(group);
  group.type.groups.push(group);
}
const weight = (group) => (compared ? group.growth : group.reached);
const heaviestFirst = (a, b) => weight(b) - weight(a);
for (const group of groups.values()) group.children.sort(heaviestFirst);

const view = {
  open: new Map(), // From a group to how many of its children are listed.
  only: null, // The groups that lead to the chosen ones, if the tree is narrowed to those.
  chosen: new Set(),
  order: compared ? "growth" : "bytes",
  typeRows: ROWS,
};

const signed = (value, format) => (value ? (value < 0 ? "−" : "+") + format(Math.abs(value)) : "0");
const numberCell = (text) => element("td", { class: "number" }, text);
const growthCell = (value, format = size) =>
  element("td", { class: `number growth ${value > 0 ? "more" : value < 0 ? "less" : ""}` }, signed(value, format));
const sizeCell = (bytes) =>
  element("td", { class: "number", style: `--share:${percent(bytes, data.bytes)}` }, size(bytes));

function childrenOf(group) {
  return view.only?.has(group) ? group.children.filter((child) => view.only.has(child) || view.chosen.has(child)) : group.children;
}

// Goes on down for as long as one child has nearly all, since those steps offer no choice.
function openGroup(group) {
  view.open.set(group, ROWS);
  const [first] = childrenOf(group);
  if (first && weight(first) > 0.9 * weight(group)) openGroup(first);
}

function toggle(group) {
  if (!view.open.delete(group)) openGroup(group);
  drawTree(group);
}

function groupRow(group) {
  const attributes = { class: `name ${group.type.isObject ? "" : "label"}`, title: group.type.title };
  group.button = group.children.length
    ? button({ ...attributes, "aria-expanded": view.open.has(group) }, () => toggle(group), group.type.title)
    : element("span", { ...attributes, class: `${attributes.class} leaf`, tabindex: -1 }, group.type.title);
  return element("tr", { class: view.chosen.has(group) ? "chosen" : "", style: `--depth:${group.depth}` },
    growthCell(group.growth), sizeCell(group.reached),
    group.count || group.retained ? sizeCell(group.retained) : numberCell(""),
    numberCell(group.type.isObject ? count(group.count) : ""), element("td", {}, group.button));
}

function* rowsUnder(group) {
  const children = childrenOf(group);
  const listed = view.open.get(group) ?? 0;
  for (const child of children.slice(0, listed)) {
    yield groupRow(child);
    yield* rowsUnder(child);
  }
  if (!listed || children.length <= listed) return;
  const more = () => {
    view.open.set(group, listed * 4);
    drawTree(children[listed]);
  };
  yield element("tr", { style: `--depth:${group.depth + 1}` },
    element("td", { class: "growth" }), ...["", "", ""].map(numberCell),
    element("td", {}, button({ class: "link leaf" }, more, `${count(children.length - listed)} more`)));
}

function drawTree(focused) {
  replaceAll($("tree-rows"), rowsUnder(everything));
  focused?.button.focus();
}

// Narrows the tree to the paths of these groups; without any, shows all roots.
function showPaths(chosen, scope) {
  view.chosen = new Set(chosen);
  view.only = chosen && new Set([everything]);
  view.open = new Map([[everything, ROWS]]);
  for (const group of view.chosen) {
    for (let above = group.parent; above; above = above.parent) {
      view.only.add(above);
      view.open.set(above, Infinity);
    }
  }
  const omitted = data.least > 1 ? `Paths that reach less than ${size(data.least)} are left out.` : "";
  $("tree-scope").textContent = `${scope} ${omitted}`;
  setAction("tree-reset", chosen && (() => showPaths(null, "")));
  drawTree(chosen?.[0]);
}

function showHolders(type) {
  const chosen = [...type.groups].sort(heaviestFirst).slice(0, ROWS);
  const reached = sum(chosen, (group) => group.count);
  showPaths(chosen, `To ${count(reached)} of ${count(type.count)} ${type.title}.`);
  $("tree").scrollIntoView();
}

function drawTypes() {
  const wanted = $("search").value.toLowerCase();
  const found = types.filter((type) => type.isObject && type.title.toLowerCase().includes(wanted));
  found.sort((a, b) => b[view.order] - a[view.order]);
  replaceAll($("type-rows"), found.slice(0, view.typeRows).map((type) =>
    element("tr", {}, growthCell(type.growth), sizeCell(type.bytes), sizeCell(type.retained),
      numberCell(count(type.count)),
      element("td", {}, button({ class: "name", title: type.title }, () => showHolders(type), type.title)),
      element("td", { class: "muted" }, type.module))));
  const more = () => {
    view.typeRows *= 4;
    drawTypes();
  };
  const left = found.length - view.typeRows;
  replaceAll($("type-more"), left > 0 ? [button({ class: "link" }, more, `${count(left)} more`)] : []);
  for (const order of ["growth", "bytes", "retained", "count"]) {
    $(`sort-${order}`).setAttribute("aria-pressed", order === view.order);
    $(`sort-${order}`).onclick = () => {
      view.order = order;
      drawTypes();
    };
  }
}

function suspectCard(suspect) {
  const group = groups.get(suspect.group);
  const steps = [...suspect.path.map((id) => groups.get(id)), group];
  const show = () => {
    showPaths([group], `To ${group.type.title}.`);
    $("tree").scrollIntoView();
  };
  const holders = suspect.holders.map((type) => types[type].title).join(", ");
  return element("div", { class: "finding info" },
    element("h3", {}, element("span", { class: "severity" }, plain(suspect.kind)), suspect.sentence),
    element("ol", { class: "steps" }, ...steps.map((step) => element("li", {}, step.type.title))),
    holders && note(`Also held by ${holders}.`),
    suspect.advice && !data.type ? note(...withCode(suspect.advice)) : "",
    element("div", { class: "links" }, button({ class: "link" }, show, "Show in the tree")));
}

function drawHeading() {
  document.title = `${data.title} – braid`;
  document.body.classList.toggle("compared", compared);
  $("title").textContent = data.title;
  const change = compared ? `; ${signed(data.bytes - data.bytesBefore, size)} since ${data.baseline}` : "";
  $("subtitle").textContent = `${size(data.bytes)} in ${counted(data.objects, "object")}${change}`;
  if (data.type) $("suspect-title").textContent = `Who holds ${data.type}`;
  if (data.missing) $("notices").append(notice(`The dump lacks at least ${counted(data.missing, "object")}, so sizes are too small.`));
  if (data.sampled) $("notices").append(notice("The dump is a sample of the heap, and all figures are of that sample."));
}

drawHeading();
replaceAll($("suspects"), data.suspects.length ? data.suspects.map(suspectCard) : [note("None.")]);
showPaths(null, "");
if (everything.children.length) openGroup(everything.children[0]);
drawTree();
$("search").oninput = drawTypes;
drawTypes();
$("waiting").hidden = !data.waiting.length;
replaceAll($("waiting-rows"), data.waiting.map(([name, calls, retained, before]) =>
  element("tr", {}, growthCell(calls - before, count), numberCell(count(calls)), sizeCell(retained), element("td", {}, name))));
