// The time axis: a plot for the CPU, the chosen measure and each type of episode; and its stretch.

const PLOT = { left: 76, right: 64, top: 6, bottom: 6, width: 0 };
const RATE_HEIGHT = 64;
const COLUMN_WIDTH = 4;
const SAMPLES_IN_A_COLUMN = 8;

const xOf = (ns) => PLOT.left + PLOT.width * clamp((ns - shown.from) / (shown.to - shown.from), 0, 1);
const timeAt = (x) => shown.from + (shown.to - shown.from) * clamp((x - PLOT.left) / PLOT.width, 0, 1);
const pointerX = (event) => event.clientX - $("timeline").getBoundingClientRect().left;
const axisLabel = (x, y, anchor, text) => shape("text", { x, y, "text-anchor": anchor }, text);
const emptyLabel = (height, text) => axisLabel(PLOT.left + PLOT.width / 2, PLOT.top + height / 2 + 4, "middle", text);

// The change of the view that shows this stretch, moved to lie within the trace.
function stretchOf(from, to) {
  const length = Math.round(Math.max(to - from, LEAST_STRETCH));
  if (length >= data.to - data.from) return { from: 0, to: 0 };
  const start = clamp(Math.round(from), data.from, data.to - length);
  return { from: start, to: start + length };
}

function scaleShapes(most, height, format, values = ticks(0, most, 3)) {
  return (most ? values : [0]).flatMap((value) => {
    const y = PLOT.top + height * (1 - value / (most || 1));
    const line = shape("line", { class: "grid", x1: PLOT.left, x2: PLOT.left + PLOT.width, y1: y, y2: y });
    return most ? [line, axisLabel(PLOT.left - 8, y + 4, "end", format(value))] : [line];
  });
}

function plotOf(title, words, legend, height, shapes) {
  const svg = shape("svg", { height: PLOT.top + height + PLOT.bottom, role: "img", "aria-label": title });
  replaceAll(svg, shapes);
  return element("div", { class: "plot" },
    element("div", { class: "caption" },
      element("p", { title: words }, element("b", {}, title), muted(words)),
      element("div", { class: "legend" }, ...legend)), svg);
}

// For each activity, what it had in each step.
function seriesOf(measure) {
  ifChanged(`series ${measure.name}`, [view.pid, view.idle], () => {
    const series = new Map();
    eachCell((weight, step, value, slope) => {
      if (weight.measure !== measure || !isShown(weight.thread.process) || isLeftOut(weight)) return;
      const changes = entryOf(series, weight.activity, () => new Float64Array(stepCount + 1));
      changes[step] += value;
      changes[step + 1] += slope * data.step - value;
    });
    for (const values of series.values())
      for (let step = 1; step < stepCount; step++) values[step] += values[step - 1];
    measure.series = data.activities.filter((each) => series.has(each)).map((each) => [each, series.get(each)]);
  });
  return measure.series;
}

// Time is plotted as a number of CPUs or threads, and the rest for each second.
function columnsOf(measure) {
  // A sample counts at one moment, so a column of too few would show more CPUs than there were.
  const period = measure.sampled ? measure.total / (measure.count || 1) : 0;
  const least = Math.max((COLUMN_WIDTH * (shown.to - shown.from)) / PLOT.width, SAMPLES_IN_A_COLUMN * period);
  const steps = Math.ceil(least / data.step);
  const columns = [];
  for (let step = (shown.stacksFrom - data.from) / data.step, end; step < stepCount; step = end) {
    const from = data.from + step * data.step;
    if (from >= shown.to) break;
    // A sliver at the trace's end would be all noise.
    end = step + 2 * steps > stepCount ? stepCount : step + steps;
    const to = Math.min(data.from + end * data.step, data.to);
    const length = Math.max(to - from, 1) / (measure.unit === "ns" ? 1 : 1e9);
    const rates = seriesOf(measure).map(([, values]) => sum(values.subarray(step, end), Number) / length);
    columns.push({ from, to, rates, total: sum(rates, Number) });
  }
  return columns;
}

function ratePlot(measure) {
  const series = seriesOf(measure);
  const columns = columnsOf(measure);
  const most = largest(columns, ({ total }) => total);
  const number = (value) => String(Number(value.toPrecision(3)));
  const format = { ns: number, count: (rate) => `${rate < 10 ? number(rate) : count(rate)}/s` }[measure.unit] ??
    ((rate) => `${measure.format(rate)}/s`);
  const yOf = (rate) => (PLOT.top + RATE_HEIGHT * (1 - rate / (most || 1))).toFixed(1);
  const areas = series.map(([activity], layer) => {
    const boxes = columns.filter(({ rates }) => rates[layer] > 0).map(({ from, to, rates }) => {
      const below = sum(rates.slice(0, layer), Number);
      const [left, right] = [xOf(from).toFixed(1), xOf(to).toFixed(1)];
      return `M${left} ${yOf(below)}H${right}V${yOf(below + rates[layer])}H${left}Z`;
    });
    const other = measure === shown.measure && view.activity && activity.id !== view.activity;
    return shape("path", { class: `area${other ? " faint" : ""}`, d: boxes.join(""), fill: activity.colour });
  });
  const unit = measure.unit !== "ns" ? "a second" : measure.running && !measure.standsIn ? "in CPUs" : "in threads";
  const legend = series.filter(([{ title }]) => title).map(([{ colour, label }]) => legendItem(colour, label));
  const plot = plotOf(measure.title, unit, legend, RATE_HEIGHT, [
    ...scaleShapes(most, RATE_HEIGHT, format, measure.unit === "bytes" ? [0, most / 2, most] : undefined),
    ...areas, ...(most ? [] : [emptyLabel(RATE_HEIGHT, "none here")]),
  ]);
  plot.describe = (x) => {
    const column = columns.find(({ to }) => to >= timeAt(x));
    return column && [
      `${measure.title}: ${format(column.total)}`, `${seconds(column.from)} to ${seconds(column.to)}`,
      ...series.map(([{ title, label }], i) => title && column.rates[i] > 0 && `${label}: ${format(column.rates[i])}`),
    ];
  };
  return plot;
}

function drawTimeline() {
  const running = shown.measures.find((measure) => measure.running);
  const measures = [...new Set([running, shown.measure])].filter(Boolean);
  $("time").hidden = !measures.length && !shown.episode;
  $("from").value = Number((shown.from / 1e9).toFixed(6));
  $("to").value = Number((shown.to / 1e9).toFixed(6));
  setAction("timeline-reset", !shown.whole && (() => change({ from: 0, to: 0 })));
  PLOT.width = Math.max($("timeline").clientWidth - PLOT.left - PLOT.right, 100);
  ifChanged("timeline", [PLOT.width, shown.from, shown.to, shown.weights, shown.episode], () => {
    const marks = ticks(shown.from, shown.to, Math.min(PLOT.width / 110, (shown.to - shown.from) / LEAST_STRETCH));
    replaceAll($("plots"), [
      ...measures.map(ratePlot), ...episodePlots(),
      shape("svg", { id: "axis", height: 16 }, ...marks.map((ns) => axisLabel(xOf(ns), 12, "middle", seconds(ns)))),
    ]);
  });
}

function dragTimeline(down) {
  if (down.button) return;
  const [area, brush, plot] = [$("timeline"), $("brush"), down.target.closest(".plot")];
  const range = (event) => [pointerX(down), pointerX(event)].sort((a, b) => a - b);
  area.setPointerCapture(down.pointerId);
  area.onpointermove = (event) => {
    const [left, right] = range(event);
    Object.assign(brush.style, { left: `${left}px`, width: `${right - left}px` });
    brush.hidden = false;
  };
  area.onpointercancel = () => {
    area.onpointermove = area.onpointerup = null;
    brush.hidden = true;
  };
  area.onpointerup = (event) => {
    const [left, right] = range(event);
    const episode = plot?.episodeAt?.(left, event);
    area.onpointercancel();
    if (right - left <= 5) episode && chooseEpisode(episode);
    else if (timeAt(right) > timeAt(left)) change(stretchOf(timeAt(left), timeAt(right)));
  };
}

function steerTimeline(event) {
  const length = shown.to - shown.from;
  // How far the start and the end move, in lengths of the stretch.
  const moves = {
    ArrowLeft: [-1 / 4, -1 / 4], ArrowRight: [1 / 4, 1 / 4], ArrowUp: [1 / 4, -1 / 4], "+": [1 / 4, -1 / 4],
    ArrowDown: [-1 / 2, 1 / 2], "-": [-1 / 2, 1 / 2],
  }[event.key];
  const longest = shown.episode?.type.ranked.find((episode) => isOurs(episode) && isInStretch(episode));
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  if (moves) change(stretchOf(shown.from + moves[0] * length, shown.to + moves[1] * length), "steering");
  else if (event.key === "Escape") change({ from: 0, to: 0 });
  else if (event.key === "Enter" && longest) chooseEpisode(longest);
  else return;
  event.preventDefault();
  event.stopPropagation();
}

// An end that is typed past the other one sends that to the trace's edge.
function typeStretch({ target }) {
  const ns = clamp(target.value.trim() ? Number(target.value) * 1e9 : NaN, data.from, data.to);
  if (Number.isNaN(ns)) render();
  else if (target === $("from")) change(stretchOf(ns, ns < shown.to ? shown.to : data.to));
  else change(stretchOf(ns > shown.from ? shown.from : data.from, ns));
}

function setUpTimeline() {
  $("timeline").onpointerdown = dragTimeline;
  $("timeline").onkeydown = steerTimeline;
  $("from").onchange = $("to").onchange = typeStretch;
  addTooltip($("timeline"), (event) => event.target.closest(".plot")?.describe?.(pointerX(event), event));
}
