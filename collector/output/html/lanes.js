// One episode: its causes, its threads as lanes, who had each CPU, and its culprits.

// In the order of the collector's lane states.
const STATES = [
  ["running", "var(--running)"], ["waiting for a CPU", "var(--ready)"],
  ["throttled", "var(--throttled)"], ["blocked", "var(--asleep)"], ["unknown", "transparent"],
];
const UNKNOWN_CPU = 65535;
const USUAL_CULPRITS = 5;

// `describe(a, b)` turns a span's two numbers into its colour, its tooltip and a label.
function lane(label, spans, episode, describe) {
  const track = element("div", { class: "track" });
  for (let i = 0; i < spans.length; i += 4) {
    const [start, length, a, b] = spans.slice(i, i + 4);
    const { colour, tip, text = "" } = describe(a, b);
    const box = element("div", {
      style: `left:${(100 * start) / episode.ns}%;width:${(100 * length) / episode.ns}%;` +
        `background:${colour}`,
    }, length > episode.ns / 16 ? text : "");
    box.tip = [tip, `${duration(length)}, from ${duration(start)} into the ${episode.type.noun}`];
    track.append(box);
  }
  return [element("div", { class: "label", title: label }, label), track];
}

const laneGroup = (title, legend) => [
  element("div", { class: "label group" }, title),
  element("div", { class: "legend" }, ...legend),
];

function timeAxis(episode) {
  const marks = ticks(0, episode.ns * 0.95, 10).map((ns) =>
    element("div", { style: `left:${(100 * ns) / episode.ns}%` }, duration(ns)));
  return [element("div"), element("div", { class: "track axis" }, ...marks)];
}

function threadLanes(episode, lanes) {
  const describe = (state, cpu) => ({
    colour: STATES[state][1],
    tip: STATES[state][0] + (cpu === UNKNOWN_CPU || state > 2 ? "" : ` (CPU ${cpu})`),
  });
  return [
    ...laneGroup("Threads", STATES.slice(0, -1).map(([label, colour]) => legendItem(colour, label))),
    ...lanes.threads.flatMap((thread) => lane(threadLabel(thread), thread.spans, episode, describe)),
  ];
}

function cpuLanes(episode, lanes) {
  const held = new Map();
  for (const { spans } of lanes.cpus)
    for (let i = 0; i < spans.length; i += 4)
      held.set(spans[i + 2], (held.get(spans[i + 2]) ?? 0) + spans[i + 1]);
  const holders = [...held.keys()].sort((a, b) => held.get(b) - held.get(a));
  const others = holders.filter((pid) => pid && pid !== episode.process.pid);
  const main = holders.filter((pid) => held.get(pid) > episode.ns / 10).slice(0, 5);
  const names = { ...lanes.names, [episode.process.pid]: episode.process.name };
  const name = (pid) => (pid ? processLabel({ pid, name: names[pid] }) : "idle");
  const colour = (pid) => !pid ? "var(--idle)" : pid === episode.process.pid ? "var(--running)" :
    `hsl(${[280, 160, 330, 75, 20, 185][others.indexOf(pid) % 6]} 50% 74%)`;
  const describe = (pid, tid) => ({
    colour: colour(pid),
    tip: pid ? `${name(pid)}, thread ${tid}` : "idle",
    text: others.includes(pid) ? lanes.names[pid] : "",
  });
  return !holders.length ? [] : [
    ...laneGroup("Who had each CPU", main.map((pid) =>
      legendItem(colour(pid), `${name(pid)} ${duration(held.get(pid))}`))),
    ...lanes.cpus.flatMap(({ cpu, spans }) => lane(`CPU ${cpu}`, spans, episode, describe)),
  ];
}

function drawLanes(episode, detail) {
  const lanes = detail?.lanes;
  if (!lanes && detail?.episode.critical_path)
    return replaceAll($("lanes"), requestLanes(episode, detail.episode.critical_path));
  if (!lanes) {
    $("lanes").replaceChildren(note(...withCode(detail ?
      `The trace has no scheduler data for this ${episode.type.noun}. Record as root, with \`--profile +sched\`.` :
      `Only the longest ${episode.type.name} keep their lanes. Narrow the report with \`--from\` and \`--to\`.`)));
    return;
  }
  replaceAll($("lanes"), [
    ...timeAxis(episode),
    ...lane("Critical path", lanes.path, episode, (cause, tid) =>
      ({ colour: causeColour(cause), tip: causeLabel(cause) + (tid ? `, thread ${tid}` : "") })),
    ...threadLanes(episode, lanes),
    ...cpuLanes(episode, lanes),
    ...(lanes.omitted ? [note(`${count(lanes.omitted)} more threads are not shown.`)] : []),
  ]);
}

// Every frame, with one line for a run of nameless ones. The application's stand out.
function stackLines(stack) {
  const lines = [];
  for (const { name, module } of stack) {
    const frame = name && framesByKey.get(frameKey(module ?? "", name));
    const text = frame ? `${frame.title}  ${frame.source}`.trim() : name ?? foldedName(module ?? "");
    if (name || lines.at(-1)?.textContent !== text)
      lines.push(element("div", frame?.application ? { class: "own" } : {}, text));
  }
  return element("pre", {}, ...lines);
}

function culpritLines(episode, culprit) {
  const id = culprit.tid ?? culprit.pid;
  const cause = data.causes.find(({ name }) => name === culprit.cause)?.phrase;
  const deed = {
    process: `held a CPU that the ${episode.type.noun} waited for`, cgroup: "was out of quota",
  }[culprit.kind] ?? (requestCulpritWords(culprit) || `held it up (${cause})`);
  return element("div", { class: "culprit" },
    element("p", {}, `${duration(culprit.ns)}: ${culprit.kind} `, element("b", {}, culprit.title ?? culprit.name),
      `${id ? ` (${id})` : ""} ${deed}`),
    ...(culprit.stack?.length ? [stackLines(culprit.stack)] : []));
}

function drawCulprits(episode, culprits) {
  const lines = culprits.map((culprit) => culpritLines(episode, culprit));
  const shown = Math.min(culprits.filter(({ ns }) => ns > episode.ns / 33).length, USUAL_CULPRITS);
  const rest = lines.splice(shown);
  const summary = `${counted(rest.length, shown ? "more culprit" : "small culprit")}, ` +
    duration(sum(culprits.slice(shown), ({ ns }) => ns));
  if (rest.length) lines.push(element("details", {}, element("summary", {}, summary), ...rest));
  replaceAll($("culprits"), lines);
}

function pauseFacts({ kind, facts: [heap, heaps, gc, generation] }, full) {
  return [
    gc && `GC ${gc}`, `generation ${generation}`, plain(kind), full?.reason && plain(full.reason),
    heap && `heap ${size(heap)} after`, heaps && counted(heaps, "heap"),
  ];
}

function episodeFacts(episode, full) {
  const named = ({ name, plotted }, i) =>
    name && episode.facts[i] && `${name} ${(plotted ? size : count)(episode.facts[i])}`;
  return [
    processLabel(episode.process),
    `at ${(episode.offset / 1e9).toFixed(3)} s`,
    ...(episode.type.ownView ? pauseFacts(episode, full) : episode.type.byRoute ? requestFacts(episode, full) :
      [plain(episode.kind ?? ""), ...episode.type.facts.map(named)]),
    full?.incomplete && "overlaps lost events",
  ].filter(Boolean).join(" · ");
}

// The runtime tells how long each phase took, but not when it began.
function phaseRows(pause, full) {
  const phases = Object.entries(full?.phases_ns ?? {}).filter(([, ns]) => ns);
  const colour = (phase) => `var(--${phase})`;
  const whole = Math.max(pause.ns, phases.reduce((sum, [, ns]) => sum + ns, 0));
  return !phases.length ? [] : [
    element("b", {}, "The GC's phases, as shares of the pause"),
    element("div", { class: "phases" }, ...phases.map(([phase, ns]) =>
      element("div", { style: `width:${(100 * ns) / whole}%;background:${colour(phase)}` }))),
    element("div", { class: "legend" }, ...phases.map(([phase, ns]) =>
      legendItem(colour(phase), `${phase} ${duration(ns)} (${percent(ns, pause.ns)})`))),
  ];
}

function workLines(full) {
  const roots = Object.entries(full?.promoted_by_root_bytes ?? {}).filter(([, bytes]) => bytes);
  const marked = roots.reduce((sum, [, bytes]) => sum + bytes, 0);
  const facts = [
    marked && "Marked from " + roots.sort((a, b) => b[1] - a[1])
      .map(([root, bytes]) => `${plain(root)} ${size(bytes)}`).join(", "),
    marked && full.heap_count > 1 &&
      `${percent(full.busiest_heap_promoted_bytes, marked)} on the busiest heap`,
    full?.condemned_reasons?.length && `the runtime's reasons: ${full.condemned_reasons.map(plain).join(", ")}`,
    full?.compact_reason && `compacted for ${plain(full.compact_reason)}`,
    full?.pinned_objects && `${count(full.pinned_objects)} pinned`,
    full?.fragmentation_bytes && `${size(full.fragmentation_bytes)} of fragmentation`,
  ].filter(Boolean);
  const stack = full?.trigger_stack ?? [];
  return [
    facts.length && element("p", { class: "muted" }, facts.join(" · ")),
    stack.length && element("details", {}, element("summary", {}, "The stack that caused this GC"), stackLines(stack)),
  ].filter(Boolean);
}

function drawEpisode(episode) {
  const detail = episode.type.details[episode.id];
  $("episode-sentence").textContent =
    detail?.sentence ?? `${duration(episode.ns)}: mostly ${causeLabel(episode.verdict)}`;
  $("episode-facts").textContent = episodeFacts(episode, detail?.episode);
  const causes = [...episode.causes.entries()].filter(([, ns]) => ns > episode.ns / 2000);
  causes.sort((a, b) => b[1] - a[1]);
  replaceAll($("episode-causes"), causes.map(([cause, ns]) => legendItem(causeColour(cause),
    `${causeLabel(cause)} ${duration(ns)} (${percent(ns, episode.ns)})`)));
  replaceAll($("pause-work"), [...phaseRows(episode, detail?.episode), ...workLines(detail?.episode)]);
  drawLanes(episode, detail);
  drawCulprits(episode, detail?.episode.culprits ?? []);
  const told = (advice) => data.findings.some((finding) => finding.advice.includes(advice));
  replaceAll($("advice"), episode.process.advice.filter((advice) => !told(advice)).map(
    (advice) => notice(`${processLabel(episode.process)}: ${advice}`)));
}
