"use strict";
// Names come from traced processes. They only ever become text nodes, never markup.

const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const view = { pid: null, metric: 0, search: "", offsets: false };

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const element = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);
const shape = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS($("timeline").namespaceURI, tag), attributes, children);

// Unlike replaceChildren, for more nodes than a call can take.
function replaceAll(parent, nodes) {
  const fragment = document.createDocumentFragment();
  for (const node of nodes) fragment.append(node);
  parent.replaceChildren(fragment);
}

function scaled(value, base, units) {
  let unit = 0;
  for (; value >= base && unit < units.length - 1; unit++) value /= base;
  return `${value >= 100 ? Math.round(value) : Number(value.toPrecision(3))} ${units[unit]}`;
}

const duration = (ns) => (ns ? scaled(ns, 1000, ["ns", "µs", "ms", "s"]) : "0");
const size = (bytes) => (bytes ? scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]) : "0");
const percent = (part, whole) => `${((100 * part) / (whole || 1)).toFixed(1)}%`;
const count = (number) => number.toLocaleString("en");
const amount = (value, metric = view.metric) =>
  ({ ns: duration, bytes: size, count })[data.measures[metric].unit](value);
const largest = (items, valueOf) => items.reduce((most, item) => Math.max(most, valueOf(item)), 0);
const processLabel = (process) => `${process.name || "process"} (${process.pid})`;
const threadLabel = (thread) => `${thread.name || "thread"} (${thread.tid})`;
const isShown = (process) => view.pid === null || process.pid === view.pid;

// Round values from `from` to `to`, about `wanted` of them.
function ticks(from, to, wanted) {
  const rough = Math.max(to - from, 1) / wanted;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => power * factor >= rough);
  const values = [];
  for (let i = Math.ceil(from / step); i * step <= to; i++) values.push(i * step);
  return values;
}

// A number from 0 to 1 that a text always gets.
function scatter(text) {
  let hash = 2166136261;
  for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 16777619);
  return (hash >>> 8) / 2 ** 24;
}

const legendItem = (colour, label) =>
  element("span", {}, element("i", { style: `background:${colour}` }), label);

// `describe` gives the lines to show for a pointer event, or nothing.
function addTooltip(area, describe) {
  const tip = $("tooltip");
  area.addEventListener("pointerleave", () => (tip.hidden = true));
  area.addEventListener("pointermove", (event) => {
    const lines = describe(event);
    tip.hidden = !lines;
    if (!lines) return;
    tip.replaceChildren(...lines.filter(Boolean).map((line) => element("div", {}, line)));
    tip.style.left = "0";
    const below = event.clientY + 18;
    const fits = below + tip.offsetHeight < innerHeight;
    tip.style.left = `${Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 24)}px`;
    tip.style.top = `${fits ? below : event.clientY - tip.offsetHeight - 8}px`;
  });
}

// The runtime's libraries have no symbols, so by default one frame stands for a run of offsets.
const foldedFrames = new Map();
const allFrames = data.frames.map(([name, module, kind, named]) => {
  if (!named && !foldedFrames.has(module)) {
    const label = module.startsWith("[") ? module : `[${module || "unknown"}]`;
    foldedFrames.set(module, { name: label, module, kind });
  }
  return { name, module, kind, folded: named ? null : foldedFrames.get(module) };
});

// Calls `visit(thread, stack, ns)` for the chosen process.
function eachWeight(metric, visit) {
  for (let i = 0; i < data.weights.length; i += 4) {
    const thread = data.threads[data.weights[i]];
    if (data.weights[i + 2] === metric && isShown(data.processes[thread.process]))
      visit(thread, data.weights[i + 1], data.weights[i + 3]);
  }
}

// Innermost first.
function framesOf(stack) {
  const found = [];
  for (; stack; stack = data.stacks[2 * stack]) {
    const frame = allFrames[data.stacks[2 * stack + 1]];
    if (view.offsets || !frame.folded) found.push(frame);
    else if (found.at(-1) !== frame.folded) found.push(frame.folded);
  }
  return found;
}

function matches(frame) {
  frame.searched ??= `${frame.module}!${frame.name}`.toLowerCase();
  return view.search !== "" && frame.searched.includes(view.search);
}
