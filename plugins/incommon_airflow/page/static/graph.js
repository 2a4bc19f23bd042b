// A similarity graph as SVG. d3-force lays it out, so a clique is round and a chain is long.

import { h } from "./dom.js";
import { shortenId } from "./format.js";
import { renderIdLink } from "./location.js";

const [WIDTH, HEIGHT, MARGIN] = [520, 280, 22];
const TICK_COUNT = 300;
const MAX_SCALE = 2.4;
const MAX_LABELLED_NODES = 4;

function createSvgElement(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/** `scope` has the day and the job in which a click on a node looks up its id. */
export function renderGraph({ nodes: ids, edges, caption }, scope) {
  const points = computeLayout(ids.length, edges);
  const opacity = Math.min(1, Math.sqrt(150 / edges.length));
  const lines = edges.map(([source, target, , isWeak]) => {
    const [{ x: x1, y: y1 }, { x: x2, y: y2 }] = [points[source], points[target]];
    return createSvgElement("line", { x1, y1, x2, y2, opacity: opacity * (isWeak ? 0.25 : 0.9) });
  });
  const nodes = ids.map((id, index) => {
    const { x, y } = points[index];
    const link = renderIdLink(id, scope);
    const node = createSvgElement(
      "a",
      { href: link.href, "aria-label": id, class: index ? "node" : "node selected" },
      createSvgElement("title", {}, id),
      createSvgElement("circle", { cx: x, cy: y, r: index ? 4.5 : 7 }),
    );
    if (!index || ids.length <= MAX_LABELLED_NODES) {
      node.append(createSvgElement("text", { x, y: y - 11 }, shortenId(id, ids[index ? 0 : 1])));
    }
    node.onclick = link.onclick;
    return node;
  });
  const attributes = { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "group", "aria-label": "Graph" };
  const svg = createSvgElement("svg", attributes, ...lines, ...nodes.reverse());
  return h("figure.graph", svg, h("figcaption", caption));
}

function computeLayout(count, edges) {
  const points = getInitialPoints(count, edges);
  const links = edges.map(([source, target, similarity]) => ({ source, target, similarity }));
  const getLength = ({ similarity }) => 24 + 60 * (1 - similarity);
  d3.forceSimulation(points)
    .force("link", d3.forceLink(links).distance(getLength).iterations(2))
    .force("charge", d3.forceManyBody().strength(-40))
    .force("collision", d3.forceCollide(8))
    .force("x", d3.forceX().strength(0.01))
    .force("y", d3.forceY().strength(0.04))
    .stop()
    .tick(TICK_COUNT);
  return fitToViewBox(points);
}

function fitToViewBox(points) {
  const getRange = (axis) => {
    const values = points.map((point) => point[axis]);
    const [min, max] = [Math.min(...values), Math.max(...values)];
    return { centre: (min + max) / 2, extent: max - min };
  };
  const [xs, ys] = [getRange("x"), getRange("y")];
  const [width, height] = [WIDTH - 5 * MARGIN, HEIGHT - 2 * MARGIN]; // with a margin for labels
  const scale = Math.min(MAX_SCALE, width / xs.extent, height / ys.extent);
  return points.map(({ x, y }) => ({
    x: WIDTH / 2 + scale * (x - xs.centre),
    y: HEIGHT / 2 + scale * (y - ys.centre),
  }));
}

/** Orders each component by breadth-first search from one end, so that a chain does not cross itself. */
function getInitialPoints(count, edges) {
  const adjacent = Array.from({ length: count }, () => []);
  for (const [source, target] of edges.toSorted((a, b) => b[2] - a[2])) {
    adjacent[source].push(target);
    adjacent[target].push(source);
  }
  const traverse = (start) => {
    const visited = new Set([start]);
    for (const node of visited) for (const other of adjacent[node]) visited.add(other);
    return [...visited];
  };
  const points = Array(count);
  let rank = 0;
  for (let start = 0; start < count; start++) {
    for (const node of points[start] ? [] : traverse(traverse(start).at(-1))) {
      const x = 12 * (rank++ - count / 2);
      points[node] = { x, y: 70 * Math.sin(x / 60) + 9 * (rank % 3) };
    }
  }
  return points;
}
