// The tables of methods, of wake-ups, and of episodes that have no view of their own.

const MAX_ROWS = 25;
const methods = { rows: [], ns: 0, sort: "self" };

// As in the text report: a wait or an event belongs to the innermost frame that says something about it.
function selfFrame(path) {
  const interest = ({ kind, module }) =>
    kind === "managed" ? (module.startsWith("System.") ? 2 : 3) : Number(kind === "native");
  if (data.measures[view.metric].sampled || path[0].kind === "marker") return path[0];
  return path.reduce((best, frame) => (interest(frame) > interest(best) ? frame : best));
}

function buildMethods() {
  const rows = new Map();
  methods.ns = 0;
  eachWeight(view.metric, (thread, stack, ns) => {
    const path = framesOf(stack);
    for (const frame of new Set(path)) {
      if (!rows.has(frame)) rows.set(frame, { frame, self: 0, total: 0 });
      rows.get(frame).total += ns;
    }
    if (data.measures[view.metric].labelled) rows.get(path.shift()).self += ns;
    rows.get(selfFrame(path)).self += ns;
    methods.ns += ns;
  });
  methods.rows = [...rows.values()];
}

function timeCell(ns) {
  const share = percent(ns, methods.ns);
  return element("td", { class: "number", style: `--share:${share}` }, amount(ns),
    element("span", { class: "muted" }, share));
}

function methodRow({ frame, self, total }) {
  const row = element("tr", {}, timeCell(self), timeCell(total),
    element("td", { title: frame.name }, frame.name),
    element("td", { class: "muted" }, frame.module));
  row.onclick = () => {
    search(frame.name);
    $("profile").scrollIntoView();
  };
  return row;
}

function drawMethods() {
  const rows = methods.rows.filter((row) => !view.search || matches(row.frame));
  rows.sort((a, b) => b[methods.sort] - a[methods.sort] || b.total - a.total);
  replaceAll($("method-rows"), rows.slice(0, MAX_ROWS).map(methodRow));
  for (const button of $("methods").querySelectorAll("button")) {
    button.setAttribute("aria-pressed", button.dataset.sort === methods.sort);
    button.onclick = () => {
      methods.sort = button.dataset.sort;
      drawMethods();
    };
  }
}

function drawWaits() {
  const processOf = (index) => data.processes[data.threads[index].process];
  const label = (index) => index < 0 ? "a timer, an interrupt or an untraced thread" :
    `${threadLabel(data.threads[index])} of ${processLabel(processOf(index))}`;
  const rows = data.wakeups.filter(([thread]) => isShown(processOf(thread)));
  rows.sort((a, b) => b[2] - a[2]);
  $("waits").hidden = !rows.length || !data.measures[view.metric].waits;
  replaceAll($("wait-rows"), rows.slice(0, MAX_ROWS).map(([thread, waker, ns, waits]) =>
    element("tr", {},
      element("td", { class: "number" }, duration(ns)),
      element("td", { class: "number" }, count(waits)),
      element("td", {}, label(thread)),
      element("td", waker < 0 ? { class: "muted" } : {}, label(waker)))));
}

function drawEpisodes() {
  const row = ([pid, offset, sentence]) => element("tr", {},
    element("td", { class: "number" }, duration(offset)),
    element("td", { class: "number" }, pid), element("td", {}, sentence));
  replaceAll($("episodes"), data.episodes.map(({ title, longest }) =>
    element("section", {}, element("h2", {}, title), element("table", {},
      ...longest.filter(([pid]) => isShown({ pid })).slice(0, MAX_ROWS).map(row)))));
}
