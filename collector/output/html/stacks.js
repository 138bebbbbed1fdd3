// The stacks of the trace and of its baseline, and the part of them that the view selects.

const LEAST_STRETCH = 1000;
const allFrames = [];
const framesByKey = new Map();
const frameKey = (module, name) => `${module}!${name}`;
const foldedName = (module) => (module.startsWith("[") ? module : `[${module || "unknown"}]`);

// The two traces share frames. An id is what the address calls one.
function internFrame(fields, key = frameKey(fields.module, fields.name)) {
  return entryOf(framesByKey, key, () => {
    allFrames.push({ title: fields.name, source: "", ...fields, id: allFrames.length.toString(36) });
    return allFrames.at(-1);
  });
}

const groupFrame = (name) => internFrame({ name, module: "", kind: "group" }, `\n${name}`);

// Pids and tids differ between two traces, so beside a baseline only names tell groups apart.
function load(side) {
  const frames = side.frames.map(([name, module, kind, named, application, runtime, title, source]) => {
    const folded = named ? null : internFrame({ name: foldedName(module), module, kind, nameless: true });
    return internFrame({
      name, module, kind, application, runtime, title: title || name, source, folded, nameless: !named,
    });
  });
  for (const process of side.processes)
    process.frame = groupFrame(data.baseline ? process.name || "process" : processLabel(process));
  for (const thread of side.threads) {
    thread.frame = groupFrame(data.baseline ? thread.name || "thread" : threadLabel(thread));
    thread.process = side.processes[thread.process];
  }
  const loaded = { frames, stacks: side.stacks, weights: [] };
  for (let i = 0; i < side.weights.length; i += 6) {
    const [thread, stack, measure, value, activity, site] = side.weights.slice(i, i + 6);
    loaded.weights.push({
      side: loaded, thread: side.threads[thread], stack, measure: data.measures[measure], value,
      activity: data.activities[activity], site: frames[site],
    });
  }
  return loaded.weights;
}

for (const measure of data.measures) {
  measure.format = { ns: duration, bytes: size, count }[measure.unit];
  measure.hasIdle = measure.waits || (measure.standsIn && !measure.running);
}
for (const activity of data.activities) {
  activity.id = `${activity.running ? "on" : "off"}-${activity.name}`;
  activity.colour = `var(--${activity.id}, var(--accent))`;
  activity.label = activity.running ? activity.title :
    { idle: "idle", unknown: "without a stack", tracing: "tracing", sleep: "sleeping" }[activity.name] ??
    `waiting for ${activity.title}`;
  if (activity.running && ["gc", "jit", "exceptions", "tracing"].includes(activity.name))
    activity.frame = internFrame({ name: `[runtime: ${activity.title}]`, module: "", kind: "native" });
}
const weights = load(data);
const oldWeights = data.baseline ? load(data.baseline) : [];
const stepCount = Math.floor(data.duration / data.step) + 1;

// Innermost first. One frame stands for a run of nameless ones in a module; if that is the
// runtime's innermost, it says what the runtime was doing.
function framesOf({ side: { frames, stacks }, stack, activity }) {
  const found = [];
  let doing = activity.frame;
  for (; stack; stack = stacks[2 * stack]) {
    const frame = frames[stacks[2 * stack + 1]];
    const shown = view.offsets || !frame.folded ? frame : (frame.runtime && doing) || frame.folded;
    if (found.at(-1) === doing && shown !== doing) doing = null;
    if (frame.kind === "managed") doing = null;
    if (shown === frame || found.at(-1) !== shown) found.push(shown);
  }
  return found;
}

const siteOf = ({ site }) => (!view.offsets && site.folded) || site;
const labelOf = ({ side: { frames, stacks }, stack }) => frames[stacks[2 * stack + 1]];
const isLeftOut = (weight) => weight.measure.hasIdle && weight.activity.idle && !view.idle;

// collector/analysis/profile/steps.h says what a cell means.
function eachCell(visit) {
  const cells = data.cells;
  for (let i = 0; i < cells.length; i += 4)
    visit(weights[cells[i]], cells[i + 1], cells[i + 2], cells[i + 3]);
}

// What the view comes to. Each weight's `part` is what falls to the stretch; a baseline's is scaled.
const shown = {};

function selectStretch() {
  const whole = view.to <= view.from || view.from >= data.to || view.to <= data.from;
  shown.from = whole ? data.from : Math.max(view.from, data.from);
  shown.to = Math.max(whole ? data.to : Math.min(view.to, data.to), shown.from + LEAST_STRETCH);
  shown.whole = shown.from === data.from && shown.to >= data.to;
  const first = Math.floor((shown.from - data.from) / data.step);
  const end = shown.to >= data.to ? stepCount : Math.ceil((shown.to - data.from) / data.step);
  shown.stacksFrom = data.from + first * data.step;
  shown.stacksTo = Math.min(data.from + end * data.step, data.to);
  const observedFrom = Math.max(shown.stacksFrom, data.to - data.observed);
  shown.scale = Math.max(shown.stacksTo - observedFrom, 0) / (data.baseline?.observed || 1);
  ifChanged("parts", [first, end], () => {
    for (const weight of weights) weight.part = 0;
    eachCell((weight, step, value, slope) => {
      if (step >= first && step < end) weight.part += value;
      weight.part += slope * data.step * Math.max(end - Math.max(first, step + 1), 0);
    });
    for (const weight of oldWeights) weight.part = weight.value * shown.scale;
  });
}

function selectWeights() {
  const name = data.processes.find(isShown)?.name;
  const ours = weights.filter(({ thread }) => isShown(thread.process));
  const old = oldWeights.filter(({ thread, measure }) =>
    measure.compared && (!view.pid || thread.process.name === name));
  const present = new Set([...ours, ...old].filter(({ value }) => value).map(({ measure }) => measure));
  shown.measures = data.measures.filter((measure) => present.has(measure));
  const named = (wanted) => shown.measures.find((measure) => measure.name === wanted);
  shown.measure = named(view.measure) ?? named(data.by) ??
    shown.measures.find(({ shownWith }) => data.by && shownWith === data.by) ??
    shown.measures.find(({ running }) => running) ?? shown.measures[0];
  shown.all = ours.filter(({ part }) => part);
  shown.allOld = old;
  const wanted = (weight) => weight.measure === shown.measure && !isLeftOut(weight) &&
    (!view.activity || weight.activity.id === view.activity);
  shown.weights = shown.all.filter(wanted);
  shown.old = old.filter(wanted);
  shown.total = sum(shown.weights, ({ part }) => part);
}

function select() {
  selectStretch();
  ifChanged("weights",
    [shown.stacksFrom, shown.stacksTo, view.pid, view.measure, view.activity, view.idle], selectWeights);
  shown.method = view.method ? allFrames[parseInt(view.method, 36)] : undefined;
  shown.search = view.search.trim().toLowerCase();
}

// Pairs of a key and the sum of its weights' parts, the largest first.
function rank(list, keyOf) {
  const sums = new Map();
  for (const weight of list) sums.set(keyOf(weight), (sums.get(keyOf(weight)) ?? 0) + weight.part);
  return [...sums].sort((a, b) => b[1] - a[1]);
}

const amount = (value) => shown.measure.format(value);
const difference = (before, now) =>
  (Math.abs(now - before) < 0.5 ? "0" : (now < before ? "−" : "+") + amount(Math.abs(now - before)));
const stretchWords = () => (shown.whole ? "the whole trace" :
  `${seconds(shown.stacksFrom)} to ${seconds(shown.stacksTo)}`);

// About how many samples stand behind what is shown, or Infinity if each event was recorded.
function samplesShown() {
  const { noun, total, count: samples } = shown.measure;
  return noun === "sample" && total ? (samples * shown.total) / total : Infinity;
}

const FEW_SAMPLES = 20;
const share = (part, whole = shown.total) => (samplesShown() < FEW_SAMPLES ? "" : percent(part, whole));

function isFound(frame) {
  frame.searched ??= `${frame.module}!${frame.name}\n${frame.title}\n${frame.source}`.toLowerCase();
  return frame.searched.includes(shown.search);
}
