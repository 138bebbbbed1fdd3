// Requests: their latencies as a scatter on the time axis, and the timeline of one.

const SCATTER_HEIGHT = 130;
const DOT = 4;

// From a power of ten to another. Latencies span too many of them for a linear scale.
function decadesOf(requests) {
  const [least, most] = [requests.at(-1)?.ns ?? 1e6, requests[0]?.ns ?? 1e6].map((ns) => Math.log10(Math.max(ns, 1e3)));
  return [Math.floor(least), Math.max(Math.ceil(most), Math.floor(least) + 1)];
}

// Of those that fall on one spot, it shows the chosen one or else the longest.
function layOutDots(ranked, yOf) {
  const dots = new Map();
  for (const episode of ranked) {
    const [x, y] = [xOf(episode.offset), yOf(episode.ns)];
    const spot = `${Math.floor(x / DOT)} ${Math.floor(y / DOT)}`;
    if (!dots.has(spot) || episode === shown.episode) dots.set(spot, { episode, x, y });
  }
  return [...dots.values()];
}

function scatterPlot(type) {
  const ours = type.ranked.filter(isOurs);
  const visible = ours.filter(isInStretch);
  const [low, high] = decadesOf(visible);
  const yOf = (ns) => PLOT.top + SCATTER_HEIGHT * (1 - (Math.log10(Math.max(ns, 1e3)) - low) / (high - low));
  const dots = layOutDots(visible, yOf);
  const chosen = dots.find(({ episode }) => episode === shown.episode);
  const verdicts = [...new Set(ours.map(({ verdict }) => verdict))].sort((a, b) => a - b);
  const decades = Array.from({ length: high - low + 1 }, (_, i) => 10 ** (low + i));
  const plot = plotOf(type.title, episodeTotals(type, visible),
    verdicts.map((cause) => legendItem(causeColour(cause), causeLabel(cause))), SCATTER_HEIGHT, [
      ...decades.flatMap((ns) => [
        shape("line", { class: "grid", x1: PLOT.left, x2: PLOT.left + PLOT.width, y1: yOf(ns), y2: yOf(ns) }),
        axisLabel(PLOT.left - 8, yOf(ns) + 4, "end", duration(ns)),
      ]),
      ...dots.map(({ episode, x, y }) =>
        shape("circle", { class: "request", cx: x, cy: y, r: DOT * 0.6, fill: causeColour(episode.verdict) })),
      ...(chosen ? [shape("rect", { class: "chosen", x: chosen.x - 6, y: chosen.y - 6, width: 12, height: 12, rx: 6 })] : []),
      ...(dots.length ? [] : [emptyLabel(SCATTER_HEIGHT, `no ${type.name} here`)]),
    ]);
  plot.episodeAt = (x, { clientY }) => {
    const y = clientY - plot.querySelector("svg").getBoundingClientRect().top;
    const distance = (dot) => Math.hypot(dot.x - x, dot.y - y);
    return dots.filter((dot) => distance(dot) < 12).sort((a, b) => distance(a) - distance(b))[0]?.episode;
  };
  plot.describe = (x, event) => {
    const episode = plot.episodeAt(x, event);
    return episode && [`${duration(episode.ns)}, mostly ${causeLabel(episode.verdict)}`, episodeFacts(episode)];
  };
  return plot;
}

const requestFacts = ({ kind }, full) => [
  kind, full?.status && `status ${full.status}`, full?.failed && "ended by an exception",
  full?.trace_id && `trace ${full.trace_id}`,
];

// All of it in one lane, and then a lane for each cause.
function requestLanes(episode, path) {
  const causeOf = (span) => data.causes.findIndex(({ name }) => name === span.cause);
  const spansOf = (spans) => spans.flatMap((span) => [span.from_ns, span.to_ns - span.from_ns, causeOf(span), span.tid]);
  const describe = (cause, tid) =>
    ({ colour: causeColour(cause), tip: causeLabel(cause) + (tid ? `, thread ${tid}` : "") });
  const shortfall = episode.ns - sum(path, (span) => span.to_ns - span.from_ns);
  return [
    ...timeAxis(episode),
    ...lane("What it finished with", spansOf(path), episode, describe),
    ...[...new Set(path.map(causeOf))].filter((cause) => episode.causes[cause] > episode.ns / 200).flatMap((cause) =>
      lane(causeLabel(cause), spansOf(path.filter((span) => causeOf(span) === cause)), episode, describe)),
    ...(shortfall ? [note(`It has too many steps to draw; ${duration(shortfall)} of it is left out.`)] : []),
  ];
}

function requestCulpritWords(culprit) {
  const phases = Object.entries(culprit.phases_ns ?? {}).filter(([, ns]) => ns);
  return {
    call: `was called ${counted(culprit.count ?? 0, "time")}` +
      phases.map(([phase, ns]) => `, ${plain(phase)} ${duration(ns)}`).join(""),
    pause: "stopped the process",
    method: culprit.cause === "thread_pool" ? `kept threads of the pool ${culprit.doing}` : `was ${culprit.doing}`,
    thread: culprit.cause === "lock" && `held the lock${culprit.doing ? `, and was ${culprit.doing}` : ""}`,
  }[culprit.kind];
}
