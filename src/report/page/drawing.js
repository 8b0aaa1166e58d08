// Draws a region's program from top to bottom, in layers.

const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const BOX_HEIGHT = 20;
const LAYER_HEIGHT = 38;
const GAP = 14;

// Gives each step a box in a layer. An edge that skips layers gets a waypoint in each, so it avoids the boxes.
function layOutLayers(steps) {
  const boxes = steps.map((step) => ({ step, width: 7 * step.label.length + 18, sources: [], readers: [] }));
  for (const box of boxes) {
    box.layer = Math.max(0, ...box.step.operands.map((i) => boxes[i].layer + 1));
    for (const i of box.step.operands) boxes[i].readers.push(box);
  }
  // Each box sinks to just above its first reader, so that inputs appear where they are used.
  for (const box of [...boxes].reverse()) {
    if (box.readers.length) box.layer = Math.min(...box.readers.map((reader) => reader.layer)) - 1;
  }
  const layers = [];
  for (const box of boxes) {
    box.trail = [box];
    (layers[box.layer] ??= []).push(box);
    for (const i of box.step.operands) {
      const { trail, layer } = boxes[i];
      while (layer + trail.length < box.layer) {
        const waypoint = { width: 0, layer: layer + trail.length, sources: [trail.at(-1)] };
        layers[waypoint.layer].push(waypoint);
        trail.push(waypoint);
      }
      box.sources.push(trail[box.layer - layer - 1]);
    }
  }
  return layers.filter(Boolean);
}

// From the bottom up, puts each box as near as it can get to the boxes that it feeds.
function place(layers) {
  for (const layer of [...layers].reverse()) {
    for (const box of layer) box.x = box.wishes ? sum(box.wishes, (x) => x) / box.wishes.length : Infinity;
    layer.sort((a, b) => a.x - b.x || 0);
    let edge = -Infinity;
    const shifts = [];
    for (const box of layer) {
      const wish = box.x;
      box.x = Math.max(box.wishes ? wish : 0, edge + GAP + box.width / 2);
      edge = box.x + box.width / 2;
      if (box.wishes) shifts.push(box.x - wish);
    }
    const drift = sum(shifts, (x) => x) / (shifts.length || 1);
    for (const box of layer) {
      box.x -= drift;
      box.sources.forEach((source, i) => (source.wishes ??= []).push(box.x + i - (box.sources.length - 1) / 2));
    }
  }
}

function drawRegion(steps) {
  if (!steps.length) return null;
  const layers = layOutLayers(steps);
  place(layers);
  const boxes = layers.flat();
  const top = (box) => box.layer * LAYER_HEIGHT;
  const left = boxes.reduce((x, box) => Math.min(x, box.x - box.width / 2), Infinity) - 2;
  const width = boxes.reduce((x, box) => Math.max(x, box.x + box.width / 2), -Infinity) + 2 - left;
  const height = top(boxes.at(-1)) + BOX_HEIGHT + 2;

  const edges = boxes.flatMap((box) => box.sources.map((source) => {
    const start = top(source) + BOX_HEIGHT;
    const middle = (start + top(box)) / 2;
    return `M${source.x} ${start}C${source.x} ${middle} ${box.x} ${middle} ${box.x} ${top(box)}v${BOX_HEIGHT}`;
  }));
  const shapes = boxes.filter((box) => box.step).map((box) =>
    svg("g", { class: box.step.role },
      svg("rect", { x: box.x - box.width / 2, y: top(box), width: box.width, height: BOX_HEIGHT, rx: 5 }),
      svg("text", { x: box.x, y: top(box) + BOX_HEIGHT / 2 }, box.step.label)));
  return el("div", { class: "drawing" },
    svg("svg", { width, height, viewBox: `${left} -1 ${width} ${height}`, role: "img", "aria-label": "The region's graph" },
      svg("path", { d: edges.join("") }), shapes));
}
