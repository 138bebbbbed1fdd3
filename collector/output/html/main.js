// The header, what the page says of itself, and the controls that the other parts share.

const SWITCHES = ["own", "threads", "inverted", "offsets", "idle", "before"];

// The busiest first.
const processes = (() => {
  const busy = new Map();
  const add = (process, ns) => (entryOf(busy, process.pid, () => ({ process, ns: 0 })).ns += ns);
  for (const { thread, measure, value } of weights) add(thread.process, measure.running ? value : 0);
  for (const type of episodeTypes) for (const process of type.processes) add(process, 0);
  return [...busy.values()].sort((a, b) => b.ns - a.ns).map(({ process }) => process);
})();

function filterWords() {
  const { pids, tids, name, route, time } = data.filter;
  const parts = [
    pids.length && `process ${pids.join(", ")} (-p)`,
    name && `processes named ${name} (-n)`,
    route && `what was done for the routes ${route} (--route)`,
    tids.length && `the stacks of thread ${tids.join(", ")} (--tid)`,
    time && `${seconds(data.from)} to ${seconds(data.to)} (--from, --to)`,
  ].filter(Boolean);
  return parts.length && `This report is filtered. It has only ${parts.join("; ")}.`;
}

function drawHeader() {
  document.title = `${data.title} · braid report`;
  $("title").textContent = data.title;
  $("subtitle").textContent = [
    processes.length === 1 && processLabel(processes[0]),
    data.host,
    data.date && `${new Date(data.date).toISOString().slice(0, 19).replace("T", " ")} UTC`,
    duration(data.to - data.from),
    data.baseline && `compared with ${data.baseline.title}, whose ${duration(data.baseline.observed)} ` +
      "are scaled to the time shown",
  ].filter(Boolean).join(" · ");
  replaceAll($("notices"), [
    filterWords(),
    data.damaged && "The trace is cut or damaged. This is what could be read.",
    data.lost && `${counted(data.lost, "event")} lost, so figures may be too low.`,
    ...data.leftOut.slice(0, 3).map((what) => `To bound the cost, ${what}.`),
    data.leftOut.length > 3 && "More was left out; `braid info` lists it.",
    data.baseline?.lost && `${counted(data.baseline.lost, "event")} lost in the baseline.`,
    data.cutShort && "A stream was cut short, so the last events of its process may be missing.",
    data.merged && "There are too many distinct stacks or threads; later ones are merged.",
    ...episodeTypes.map((type) => type.count > type.all.length &&
      `Of ${counted(type.count, type.noun)}, the page holds the longest of every few.`),
  ].filter(Boolean).map((text) => notice(text)));
  replaceAll($("process"), [element("option", { value: 0 }, "All processes"),
    ...processes.map((process) => element("option", { value: process.pid }, processLabel(process)))]);
  $("process").hidden = processes.length < 2;
}

// What has no part of the page: either there was none, or the trace cannot tell.
function drawMissing() {
  const has = (wanted) => data.measures.some(({ name, total }) => name === wanted && total);
  const absent = [
    ...data.measures.filter(({ total, preset, standsIn, shownWith }) =>
      !total && preset && !standsIn && (!shownWith || has(shownWith))),
    ...episodeTypes.filter((type) => !type.count),
  ];
  const none = absent.filter(({ recorded }) => recorded);
  const missing = absent.filter(({ recorded }) => !recorded);
  replaceAll($("missing"), [
    !weights.length && notice("No samples, waits or events with stacks match, so there is no flame graph."),
    none.length && note(element("b", {}, "Recorded, and none seen:"),
      ` ${none.map(({ title }) => title).join(", ")}.`),
    missing.length && note(element("b", {}, "Not in this report:"), ...withCode(
      ` ${missing.map(({ title, preset }) => `${title} (\`--profile +${preset}\`)`).join(", ")}.`)),
  ].filter(Boolean));
}

function drawMeasures() {
  const totals = (list) => new Map(rank(list.filter((weight) => !isLeftOut(weight)), ({ measure }) => measure));
  const [now, before] = [totals(shown.all), totals(shown.allOld)];
  replaceAll($("measures"), shown.measures.map((measure) => button(
    { id: `measure-${measure.name}`, "aria-pressed": measure === shown.measure },
    () => change({ measure: measure.name, activity: "", zoom: "", method: "" }),
    element("span", {}, measure.tab),
    element("b", {}, (measure.estimated && now.has(measure) ? "≈ " : "") + measure.format(now.get(measure) ?? 0)),
    ...(data.baseline ? [element("span", {},
      measure.compared ? `was ${measure.format(before.get(measure) ?? 0)}` : "no baseline")] : []))));
}

function drawActivities() {
  const all = shown.all.filter(({ measure, activity }) => measure === shown.measure && activity.title);
  const parts = rank(all.filter((weight) => !isLeftOut(weight)), ({ activity }) => activity);
  const whole = sum(parts, ([, value]) => value);
  const chosen = data.activities.find(({ id }) => id === view.activity);
  if (chosen && !parts.some(([activity]) => activity === chosen)) parts.push([chosen, 0]);
  const few = (shown.measure.count * whole) / shown.measure.total < FEW_SAMPLES && shown.measure.noun === "sample";
  $("activities").hidden = !chosen && parts.length < (shown.measure.running || shown.measure.hasIdle ? 1 : 2);
  replaceAll($("activity-bar"), parts.map(([{ colour }, value]) =>
    element("div", { style: `width:${percent(value, whole)};background:${colour}` })));
  replaceAll($("activity-legend"), parts.map(([activity, value]) => button(
    { id: `activity-${activity.id}`, "aria-pressed": activity === chosen },
    () => change({ activity: activity === chosen ? "" : activity.id }),
    legendItem(activity.colour, activity.label), " ", muted(few ? amount(value) : percent(value, whole)))));
}

function drawScope() {
  const { measure } = shown;
  const samples = samplesShown();
  const activity = data.activities.find(({ id }) => id === view.activity);
  const leftOut = rank(shown.all.filter((weight) => weight.measure === measure && isLeftOut(weight)), (each) => each.activity);
  const nameless = sum(shown.weights.filter(({ site }) => site.nameless), ({ part }) => part);
  const stackless = leftOut.find(([{ name }]) => name === "unknown")?.[1] ?? 0;
  $("scope").textContent = [
    `${measure.title}, ${stretchWords()}${activity ? `, only ${activity.label}` : ""}: ` +
      `${measure.estimated && shown.total ? "about " : ""}${amount(shown.total)}.`,
    `Stacks are kept in steps of ${duration(data.step)}.`,
    leftOut.length && `Left out: ${leftOut.map(([{ label }, value]) => `${amount(value)} ${label}`).join(", ")}.`,
  ].filter(Boolean).join(" ");
  replaceAll($("caveats"), [
    !shown.total && "The trace has no stacks for this selection.",
    shown.total && samples < FEW_SAMPLES && `This rests on ${shown.whole ? "" : "about "}` +
      `${counted(Math.max(samples, 1), "sample")}, too few for shares. ` +
      (shown.whole ? "Record for longer, or while the process is busy." : "Choose a longer stretch."),
    nameless > shown.total / 2 && "Most of these stacks have no names. Those of managed code come from " +
      "a session with the runtime, and the others from symbol files; `braid doctor` says what is in the way.",
    stackless > shown.total && "Most waits have no stack. They come with `--profile +thread-time`, " +
      "for waits longer than `--min-wait`.",
    measure.standsIn && "This is from the runtime's sampler, which stops threads only at safe points and " +
      "cannot tell waits from native code.",
    data.baseline && !measure.compared && "Only one of the two traces has this measure, so nothing is compared.",
  ].filter(Boolean).map((text) => notice(...withCode(text))));
}

// Draws everything from the view. Parts are replaced, so the focus goes back by its id.
function render() {
  const focused = document.activeElement?.id;
  if (!processes.some(isShown)) view.pid = 0;
  if (!data.activities.some(({ id }) => id === view.activity)) view.activity = "";
  select();
  selectEpisode();
  $("process").value = view.pid;
  if ($("search").value !== view.search) $("search").value = view.search;
  for (const id of SWITCHES) $(id).checked = view[id];
  $("tooltip").hidden = true;
  drawMeasures();
  drawTimeline();
  drawChosenEpisode();
  $("profile").hidden = $("tables").hidden = !shown.measure;
  for (const link of document.querySelectorAll("nav button")) link.hidden = $(link.value).hidden;
  if (shown.measure) {
    $("idle").parentNode.hidden = !shown.measure.hasIdle;
    $("before").parentNode.hidden = !shown.measure.compared;
    drawScope();
    drawActivities();
    selectFlame();
    drawFlame();
    drawTables();
  }
  if (focused) $(focused)?.focus({ preventScroll: true });
}

function followAddress() {
  readAddress();
  render();
}

$("process").onchange = ({ target }) => change({ pid: Number(target.value), zoom: "" });
for (const id of SWITCHES) $(id).onchange = ({ target }) => change({ [id]: target.checked });
$("search").oninput = ({ target }) => change({ search: target.value, method: "" }, "typing");
for (const link of document.querySelectorAll("nav button")) link.onclick = () => $(link.value).scrollIntoView();
addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    change({ zoom: "", method: "", search: "" });
  } else if (event.key === "/" && event.target !== $("search")) {
    event.preventDefault();
    $("search").focus();
  }
});
addEventListener("resize", render);
addEventListener("popstate", followAddress);
addEventListener("pageshow", followAddress);

drawHeader();
drawFindings();
drawMissing();
setUpTimeline();
setUpEpisodes();
setUpFlame();
setUpTables();
followAddress();
