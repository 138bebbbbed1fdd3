// Episodes of any type, such as pauses: their bars on the time axis, and the choice of one.

const BAR_WIDTH = 3;
const BARS_HEIGHT = 84;
const LEVEL_HEIGHT = 44;
const causeColour = (cause) => `var(--${data.causes[cause].name}, hsl(${cause * 67} 55% 55%))`;
const causeLabel = (cause) => data.causes[cause].phrase;

const episodeTypes = data.episodes;
for (const type of episodeTypes) {
  type.all = type.points.map(([id, process, offset, ns, ...rest]) => {
    const [facts, [kind, verdict, ...causes]] = [rest.splice(0, type.facts.length), rest];
    return { type, id, process: type.processes[process], offset, ns, facts, kind, verdict, causes };
  }).sort((a, b) => a.offset - b.offset);
  type.ranked = [...type.all].sort((a, b) => b.ns - a.ns);
}

const isOurs = (episode) => isShown(episode.process);
const isInStretch = ({ offset, ns }) => offset + ns >= shown.from && offset <= shown.to;
const typesShown = () => episodeTypes.filter((type) => type.all.some(isOurs));

function selectEpisode() {
  const [name, id] = view.episode.split("-");
  const type = typesShown().find((each) => each.name === name) ?? typesShown()[0];
  shown.episode = type?.all.find((each) => each.id === Number(id) && isOurs(each)) ?? type?.ranked.find(isOurs);
}

// The stretch moves to it, if need be.
function chooseEpisode(episode) {
  const length = Math.max(shown.to - shown.from, 1.2 * episode.ns);
  const from = episode.offset + (episode.ns - length) / 2;
  change({
    episode: `${episode.type.name}-${episode.id}`, details: true,
    ...(isInStretch(episode) ? {} : stretchOf(from, from + length)),
  });
}

// Where several fall on one bar, it shows the chosen one or else the longest.
function layOutBars(episodes) {
  const bars = new Map();
  const weight = (episode) => (!episode ? -1 : episode === shown.episode ? Infinity : episode.ns);
  for (const episode of episodes) {
    const x = xOf(episode.offset);
    const width = Math.max(xOf(episode.offset + episode.ns) - x - 1, BAR_WIDTH - 0.5);
    const column = Math.floor(x / BAR_WIDTH);
    if (weight(episode) > weight(bars.get(column)?.episode)) bars.set(column, { episode, x, width });
  }
  return [...bars.values()];
}

function barShape({ episode, x, width }, longest) {
  const bar = shape("g", { class: "episode" });
  const whole = Math.max((BARS_HEIGHT * episode.ns) / longest, 2);
  let y = PLOT.top + BARS_HEIGHT;
  episode.causes.forEach((ns, cause) => {
    const height = (whole * ns) / episode.ns;
    if (ns) bar.append(shape("rect", { x, width, y: (y -= height), height, fill: causeColour(cause) }));
  });
  return bar;
}

// Around its bar, or at the edge beyond which it lies.
function chosenMarker(bars) {
  const bar = bars.find(({ episode }) => episode === shown.episode);
  if (bar)
    return shape("rect", { class: "chosen", x: bar.x - 4, width: bar.width + 8, y: 1, height: BARS_HEIGHT + PLOT.top + 3 });
  const earlier = shown.episode.offset < shown.from;
  return fill(axisLabel(earlier ? xOf(shown.from) + 4 : xOf(shown.to) + 4, PLOT.top + 12, "start",
    earlier ? "◀ chosen" : "chosen ▶"), { class: "chosen" }, []);
}

function episodeTotals(type, visible) {
  if (type.count > type.all.length)
    return `in all, ${duration(type.total)} in ${counted(type.count, type.noun)}`;
  const old = data.baseline?.episodes[episodeTypes.indexOf(type)];
  return (visible.length ? `${duration(sum(visible, ({ ns }) => ns))} in ${counted(visible.length, type.noun)}` : "none") +
    (old?.count && !view.pid ? `, was ${duration(old.total * shown.scale)}` : "");
}

function barsPlot(type) {
  const ours = type.all.filter(isOurs);
  const visible = ours.filter(isInStretch);
  const bars = layOutBars(visible);
  const longest = largest(bars, ({ episode }) => episode.ns);
  const seen = [...data.causes.keys()].filter((cause) => ours.some(({ causes }) => causes[cause]));
  const thinned = type.count > type.all.length;
  const plot = plotOf(type.title, episodeTotals(type, visible),
    seen.map((cause) => legendItem(causeColour(cause), causeLabel(cause))), BARS_HEIGHT, [
      ...scaleShapes(longest, BARS_HEIGHT, duration),
      ...bars.sort((a, b) => b.episode.ns - a.episode.ns).map((bar) => barShape(bar, longest || 1)),
      ...(type === shown.episode.type ? [chosenMarker(bars)] : []),
      ...(bars.length ? [] : [emptyLabel(BARS_HEIGHT,
        thinned ? `none of the ${type.name} that the page holds is here` : `no ${type.name} here`)]),
    ]);
  plot.episodeAt = (x) => {
    const distance = (bar) => Math.max(bar.x - x, x - bar.x - bar.width, 0);
    return bars.filter((bar) => distance(bar) < 8)
      .sort((a, b) => distance(a) - distance(b) || a.width - b.width)[0]?.episode;
  };
  plot.describe = (x) => {
    const episode = plot.episodeAt(x);
    return episode && [`${duration(episode.ns)}, mostly ${causeLabel(episode.verdict)}`, episodeFacts(episode)];
  };
  return plot;
}

// For each process, the episodes that give a fact its value in the stretch: one may lie before it.
function levelsOf(type, fact) {
  const levels = new Map();
  for (const episode of type.all) {
    if (!episode.facts[fact] || !isOurs(episode) || episode.offset > shown.to) continue;
    if (episode.offset + episode.ns < shown.from) levels.set(episode.process, [episode]);
    else entryOf(levels, episode.process, () => []).push(episode);
  }
  return [...levels.values()];
}

// A value holds from the end of one episode to the next. Of several processes, some may have ended.
function levelShapes(type, fact, most, className) {
  return levelsOf(type, fact).map((episodes) => {
    const steps = episodes.map(({ offset, ns, facts }, i) => {
      const [x, y] = [xOf(offset + ns), PLOT.top + LEVEL_HEIGHT * (1 - facts[fact] / most)].map((at) => at.toFixed(1));
      return i ? `H${x}V${y}` : `M${x} ${y}`;
    });
    const goesOn = type.processes.length === 1 ||
      type.all.findLast(({ process }) => process === episodes[0].process).offset > shown.to;
    return shape("path", { class: className, d: steps.join("") + (goesOn ? `H${xOf(shown.to)}` : "h4") });
  });
}

function levelPlot(type, fact) {
  const mostOf = (which) => largest(levelsOf(type, which).flat(), ({ facts }) => facts[which]);
  const most = mostOf(fact);
  const heapsFact = type.ownView ? type.facts.findIndex(({ name }) => name === "heaps") : -1;
  const heaps = heapsFact < 0 ? 0 : mostOf(heapsFact);
  return plotOf(type.facts[fact].name, most ? `up to ${size(most)} after a ${type.noun}` : "", [], LEVEL_HEIGHT, [
    ...scaleShapes(most, LEVEL_HEIGHT, size, [0, most]),
    ...(most ? levelShapes(type, fact, most, "level") :
      [emptyLabel(LEVEL_HEIGHT, `not known before the first ${type.noun}`)]),
    ...(heaps ? [
      ...levelShapes(type, heapsFact, heaps + 1, "heaps"),
      axisLabel(xOf(shown.to) + 6, PLOT.top + LEVEL_HEIGHT / (heaps + 1) + 4, "start", counted(heaps, "heap")),
    ] : []),
  ]);
}

const episodePlots = () => typesShown().flatMap((type) => [
  type.byRoute ? scatterPlot(type) : barsPlot(type),
  ...[...type.facts.keys()]
    .filter((fact) => type.facts[fact].plotted && type.all.some(({ facts }) => facts[fact]))
    .map((fact) => levelPlot(type, fact)),
]);

function drawChosenEpisode() {
  const episode = shown.episode;
  $("episode").hidden = !episode;
  if (!episode) return;
  const [byTime, byLength] = [episode.type.all.filter(isOurs), episode.type.ranked.filter(isOurs)];
  for (const [id, list, step] of [["longer", byLength, -1], ["shorter", byLength, 1],
    ["earlier", byTime, -1], ["later", byTime, 1]]) {
    const other = list[list.indexOf(episode) + step];
    setAction(`episode-${id}`, other && (() => chooseEpisode(other)));
  }
  setAction("episode-stretch", () => change(stretchOf(episode.offset, episode.offset + episode.ns)));
  $("episode-rank").textContent =
    `${count(byLength.indexOf(episode) + 1)} of ${counted(byLength.length, episode.type.noun)}, by length`;
  ifChanged("types", [view.pid], () => replaceAll($("episode-type"),
    typesShown().map(({ name, title }) => element("option", { value: name }, title))));
  $("episode-type").hidden = $("episode-type").length < 2;
  $("episode-type").value = episode.type.name;
  // Without stacks, nothing else needs the room.
  $("episode-toggle").hidden = !shown.measure;
  $("episode-toggle").setAttribute("aria-expanded", view.details);
  $("episode-details").hidden = !view.details && Boolean(shown.measure);
  ifChanged("episode", [episode], () => drawEpisode(episode));
}

function setUpEpisodes() {
  $("episode-toggle").onclick = () => change({ details: !view.details });
  $("episode-type").onchange = ({ target }) =>
    chooseEpisode(episodeTypes.find(({ name }) => name === target.value).ranked.find(isOurs));
  addTooltip($("lanes"), ({ target }) => target.tip);
}
