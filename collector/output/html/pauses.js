// Pauses over time, stacked by cause, above the heap's size and count.

const PLOT = { left: 64, right: 64, top: 8, bars: 130, gap: 22, heap: 54, axis: 20 };
const BAR_WIDTH = 3;
const allPauses = data.points.map(
  ([id, process, offset, ns, heap, heaps, gc, generation, kind, verdict, ...causes]) =>
    ({ id, process: data.paused[process], offset, ns, heap, heaps, gc, generation, kind, verdict,
      causes }),
).sort((a, b) => a.offset - b.offset);
const timeline = { from: data.from, to: data.to, pauses: [], ranked: [], bars: [], chosen: null };

const plotWidth = () => $("timeline").clientWidth - PLOT.left - PLOT.right;
const xOf = (ns) => PLOT.left + plotWidth() * (ns - timeline.from) / (timeline.to - timeline.from);
const timeAt = (x) => timeline.from + (timeline.to - timeline.from) * (x - PLOT.left) / plotWidth();
const pointerX = (event) => event.clientX - $("timeline").getBoundingClientRect().left;
const axisLabel = (x, y, anchor, text) => shape("text", { x, y, "text-anchor": anchor }, text);
const rule = (y) => shape("line", { class: "grid", x1: PLOT.left, x2: xOf(timeline.to), y1: y, y2: y });

// Where several pauses fall on one bar, it shows the longest.
function layOutBars(pauses) {
  const [start, end] = [xOf(timeline.from), xOf(timeline.to)];
  const scale = (end - start) / (timeline.to - timeline.from);
  const bars = new Map();
  for (const pause of pauses) {
    const left = start + (pause.offset - timeline.from) * scale;
    const x = Math.max(left, start);
    const width = Math.max(Math.min(left + pause.ns * scale, end) - x - 1, BAR_WIDTH - 0.5);
    const column = Math.floor(x / BAR_WIDTH);
    if (pause.ns > (bars.get(column)?.pause.ns ?? -1)) bars.set(column, { pause, x, width });
  }
  return [...bars.values()];
}

function barShapes(bars) {
  const longest = largest(bars, (bar) => bar.pause.ns) || 1;
  const base = PLOT.top + PLOT.bars;
  const heightOf = (ns) => (PLOT.bars * ns) / longest;
  const shapes = ticks(0, longest, 4).flatMap((ns) =>
    [rule(base - heightOf(ns)), axisLabel(PLOT.left - 8, base - heightOf(ns) + 4, "end", duration(ns))]);
  for (const { pause, x, width } of bars) {
    if (pause === timeline.chosen)
      shapes.push(shape("rect",
        { class: "chosen", x: x - 4, width: width + 8, y: 0, height: base + 6 }));
    const bar = shape("g", { class: "pause" });
    const whole = Math.max(heightOf(pause.ns), 2);
    let y = base;
    pause.causes.forEach((ns, cause) => {
      const height = (whole * ns) / pause.ns;
      if (ns) bar.append(shape("rect", { x, width, y: (y -= height), height, fill: causeColour(cause) }));
    });
    shapes.push(bar);
  }
  return shapes;
}

// A line for each process, which holds its value from the end of one pause to the next.
function stepLines(pauses, key, most, className) {
  const base = PLOT.top + PLOT.bars + PLOT.gap + PLOT.heap;
  const [start, end] = [xOf(timeline.from), xOf(timeline.to)];
  const paths = new Map();
  const rest = data.paused.length === 1 ? `H${end}` : "h4"; // Of several, some may have ended.
  for (const pause of pauses.filter((each) => each[key])) {
    const share = (pause.offset + pause.ns - timeline.from) / (timeline.to - timeline.from);
    const x = Math.min(start + (end - start) * share, end).toFixed(1);
    const y = (base - (PLOT.heap * pause[key]) / most).toFixed(1);
    const path = paths.get(pause.process);
    paths.set(pause.process, path ? `${path}H${x}V${y}` : `M${x} ${y}`);
  }
  return [...paths.values()].map((path) => shape("path", { class: className, d: path + rest }));
}

function heapShapes(pauses) {
  const top = PLOT.top + PLOT.bars + PLOT.gap;
  const [bytes, heaps] = ["heap", "heaps"].map((key) => largest(pauses, (pause) => pause[key]));
  const [left, right] = [PLOT.left - 8, xOf(timeline.to) + 8];
  const heapsY = top + PLOT.heap - (PLOT.heap * heaps) / (heaps + 1);
  return [
    rule(top), rule(top + PLOT.heap),
    axisLabel(left, top + 4, "end", size(bytes)), axisLabel(left, top + PLOT.heap / 2 + 4, "end", "heap"),
    axisLabel(left, top + PLOT.heap + 4, "end", "0"),
    axisLabel(right, heapsY + 4, "start", heaps ? `${heaps} heap${heaps === 1 ? "" : "s"}` : ""),
    ...stepLines(pauses, "heaps", heaps + 1, "heaps"), ...stepLines(pauses, "heap", bytes, "heap"),
  ];
}

function drawTimeline() {
  const height = PLOT.top + PLOT.bars + PLOT.gap + PLOT.heap + PLOT.axis;
  const visible = timeline.pauses.filter((pause) =>
    pause.offset + pause.ns >= timeline.from && pause.offset <= timeline.to);
  timeline.bars = layOutBars(visible);
  $("timeline").setAttribute("height", height);
  replaceAll($("timeline"), [
    ...barShapes(timeline.bars), ...heapShapes(visible),
    ...ticks(timeline.from, timeline.to, plotWidth() / 110).map((ns) =>
      axisLabel(xOf(ns), height - 4, "middle", `${Number((ns / 1e9).toFixed(6))} s`)),
  ]);
  $("timeline-reset").hidden = timeline.from === data.from && timeline.to === data.to;
}

function choosePause(pause) {
  const rank = timeline.ranked.indexOf(pause);
  timeline.chosen = pause;
  $("pause-rank").textContent = `${count(rank + 1)} of ${count(timeline.ranked.length)} by length`;
  for (const [id, other] of [["pause-longer", rank - 1], ["pause-shorter", rank + 1]]) {
    $(id).disabled = !timeline.ranked[other];
    $(id).onclick = () => choosePause(timeline.ranked[other]);
  }
  drawTimeline();
  drawPause(pause);
}

function pauseAt(event) {
  const x = pointerX(event);
  const distance = (bar) => Math.max(bar.x - x, x - bar.x - bar.width, 0);
  return timeline.bars.filter((bar) => distance(bar) < 8)
    .sort((a, b) => distance(a) - distance(b) || b.pause.ns - a.pause.ns)[0]?.pause;
}

function zoomTimeline(from, to) {
  timeline.from = Math.max(from, data.from);
  timeline.to = Math.max(Math.min(to, data.to), timeline.from + 1000);
  drawTimeline();
}

function dragTimeline(down) {
  const svg = $("timeline");
  const brush = svg.appendChild(shape("rect", { class: "chosen", height: "100%" }));
  const range = (event) => [pointerX(down), pointerX(event)].sort((a, b) => a - b);
  svg.setPointerCapture(down.pointerId);
  svg.onpointermove = (event) => {
    const [left, right] = range(event);
    fill(brush, { x: left, width: right - left }, []);
  };
  svg.onpointerup = (event) => {
    const [left, right] = range(event);
    svg.onpointermove = svg.onpointerup = null;
    brush.remove();
    if (right - left > 5) zoomTimeline(timeAt(left), timeAt(right));
    else if (pauseAt(event)) choosePause(pauseAt(event));
  };
}

function showPauses() {
  timeline.pauses = allPauses.filter((pause) => isShown(pause.process));
  timeline.ranked = [...timeline.pauses].sort((a, b) => b.ns - a.ns);
  $("pauses").hidden = !timeline.pauses.length;
  if (!timeline.pauses.length) return;
  const seen = [...data.causes.keys()].filter((cause) =>
    timeline.pauses.some((pause) => pause.causes[cause]));
  replaceAll($("cause-legend"), seen.map((cause) => legendItem(causeColour(cause), causeLabel(cause))));
  replaceAll($("advice"), data.paused.filter(isShown).flatMap((process) => process.advice.map(
    (advice) => element("p", { class: "notice" }, `${processLabel(process)}: ${advice}`))).slice(0, 5));
  choosePause(timeline.ranked[0]);
}

function setUpPauses() {
  $("timeline").onpointerdown = dragTimeline;
  $("timeline-reset").onclick = () => zoomTimeline(data.from, data.to);
  addTooltip($("lanes"), ({ target }) => target.tip);
  addTooltip($("timeline"), (event) => {
    const pause = pauseAt(event);
    return pause && [`${duration(pause.ns)}, mostly ${causeLabel(pause.verdict)}`, pauseFacts(pause)];
  });
}
