// The sections of the page, from the report's JSON.

const report = JSON.parse(document.getElementById("data").textContent);
const main = document.querySelector("main");
const CHART_ROWS = 7;

function section(id, title, intro, ...content) {
  document.querySelector("nav").append(el("a", { href: `#${id}` }, title));
  main.append(el("section", { id }, el("h2", {}, title), el("p", { class: "faint" }, intro), content));
}

function figure(label, value, badge, note) {
  return el("div", { class: "card figure" }, faint(label), el("b", {}, value, badge), faint(note));
}

function changeFigure(label, field, format) {
  const before = report.before[field];
  const after = report.after[field];
  const percent = before ? Math.round((100 * (after - before)) / before) : 0;
  const badge = el("small", { class: percent < 0 ? "good" : "faint" }, `${percent < 0 ? "−" : "+"}${Math.abs(percent)}%`);
  return figure(label, format(after), percent !== 0 && badge, `was ${format(before)}`);
}

function headline() {
  const { fused, unfused, percent } = report.elementwise;
  const instances = sum(report.regions, (region) => region.count);
  const absorbed = report.node_cells.filter((cell, i) => i % 4 === 2 && cell === "fused").length;
  const dims = Object.entries(report.dims).map(([name, value]) => `${name} = ${value}`).join(", ");
  const unsized = report.before.unsized_values + report.after.unsized_values;
  fill(main, {}, [
    el("p", { class: "lead" }, instances
      ? `${plural(absorbed, "node")} became ${plural(instances, "fused node")}, in ${plural(report.regions.length, "distinct region")}.`
      : "No nodes were fused."),
    el("div", { class: "grid figures" },
      changeFigure("Nodes", "nodes", count),
      changeFigure("Memory traffic per run", "traffic_bytes", bytes),
      figure("Elementwise ops fused", fused + unfused ? `${Math.floor(percent)}%` : "–", null, `${count(fused)} of ${count(fused + unfused)}`),
      changeFigure("Size", "file_bytes", bytes)),
    report.bfloat16_products && el("p", { class: "card" }, el("b", {}, "bfloat16. "),
      "Products round their operands to bfloat16 (relative error up to 0.4% each) and accumulate in float32. ",
      el("code", {}, "onnx-fuse check"), " measures the error of the outputs."),
    el("div", { class: "grid charts" }, charts()),
    el("p", { class: "faint" }, "Memory traffic is the bytes that all nodes read and write",
      dims && `, at ${dims}`, ". ", unsized > 0 && "Some sizes are unknown, and count as 1. ",
      !report.time && ["It is not time: ", el("code", {}, "--profile"), " measures that."]),
  ]);
}

function charts() {
  const saved = new Map();
  for (const { kind, traffic_saved_bytes } of report.regions) saved.set(kind, (saved.get(kind) ?? 0) + traffic_saved_bytes);
  const chains = report.chains.slice(0, CHART_ROWS).map(({ length, before, after }) => [plural(length, "op"), before, after]);
  const longer = report.chains.slice(CHART_ROWS - 1);
  if (longer.length > 1) {
    chains[CHART_ROWS - 1] = [`${longer[0].length} or more`, sum(longer, (c) => c.before), sum(longer, (c) => c.after)];
  }
  return [
    barChart("Most common ops", report.ops.slice(0, CHART_ROWS).map(({ op, before, after }) => [op, before, after]), count),
    barChart("Traffic saved, by kind of region", [...saved].sort((a, b) => b[1] - a[1]).slice(0, CHART_ROWS), bytes),
    barChart("Elementwise chains, by length", chains, count),
  ];
}

function regionCard(region, position) {
  const types = (letter, list) => list.map((type, i) => `${letter}${i}: ${type}`);
  const summary = [el("b", {}, region.kind), faint(`× ${count(region.count)}`),
    el("code", { class: "faint" }, region.outputs[0]),
    el("span", {}, `${bytes(Math.abs(region.traffic_saved_bytes))} ${region.traffic_saved_bytes < 0 ? "added" : "saved"}`)];
  return foldedCard(summary, () => [
    el("div", { class: "grid region" },
      el("div", {},
        el("h3", {}, "Formula"), el("pre", {}, region.formula),
        el("h3", {}, "Shapes"), el("pre", {}, [...types("x", region.inputs), ...types("y", region.outputs)].join("\n"))),
      drawRegion(region.steps)),
    table(region.instances, [["Fused node", (i) => i.node, "name"], ["Original nodes", (i) => i.original_nodes.join("\n"), "name"]], 1),
  ], position === 0);
}

function regions() {
  section("regions", "Regions", report.regions.length ? "Each distinct region once, largest saving first." : "None.", pagedList({
    items: report.regions, container: el("div"), pageSize: 20, render: regionCard,
    text: (r) => [r.kind, r.formula, r.inputs, r.outputs, r.instances.map((i) => [i.node, i.original_nodes])].join(" "),
  }));
}

function unfused() {
  const cards = report.unfused.map((group, position) => foldedCard(
    [el("b", {}, group.reason), faint(plural(group.nodes.length, "node")), el("span", {}, `${bytes(group.traffic_bytes)} of traffic`)],
    () => table(group.nodes, [["Node", (n) => n.node, "name"], ["Op", (n) => n.op],
      ["Traffic", (n) => bytes(n.traffic_bytes), "number"], ["Why", (n) => n.detail]], 8),
    position === 0));
  section("unfused", "Left unfused", cards.length ? "Grouped by reason, largest memory traffic first." : "Nothing.", ...cards);
}

const tableCard = (items, columns) => items.length > 0 && el("div", { class: "card" }, table(items, columns));

function stops() {
  const crossed = report.stops.filter((stop) => stop.fused_across).length;
  const paths = (stop) => (stop.cut ? `(cut after ${stop.path_lengths.length} paths) ` : "") + stop.path_lengths.join(", ");
  section("stops", "Stops",
    `Values with several consumers at the end of a MatMul's elementwise chain. Fused across ${count(crossed)} of ${count(report.stops.length)}.`,
    tableCard(report.stops, [["Node", (s) => s.node, "name"], ["Output", (s) => s.output, "name"],
      ["Fused across", (s) => (s.fused_across ? "yes" : "no")], ["Path lengths", paths]]));
}

function nodes() {
  const cells = report.node_cells;
  const rows = Array.from({ length: cells.length / 4 }, (_, i) => 4 * i);
  section("nodes", "Nodes", "What became of each node of the input.",
    tableCard(rows, [["Node", (i) => cells[i], "name"], ["Op", (i) => cells[i + 1]], ["Fate", (i) => cells[i + 2]],
      ["Now", (i) => cells[i + 3], "name"]]));
}

function counts() {
  section("ops", "Ops", "Nodes of each op, subgraphs included.",
    tableCard(report.ops, [["Op", (o) => o.op], ["Before", (o) => count(o.before), "number"], ["After", (o) => count(o.after), "number"]]));
  section("passes", "Passes", `${duration(sum(report.passes, (pass) => pass.seconds))} in all, with onnx-fuse ${report.tool_version}.`,
    tableCard(report.passes, [["Pass", (p) => p.name], ["Runs", (p) => count(p.runs), "number"], ["Changes", (p) => count(p.changes), "number"],
      ["Nodes removed", (p) => count(p.nodes_removed), "number"], ["Time", (p) => duration(p.seconds), "number"]]));
}

function advice() {
  section("next", "Try next", "What is likely to gain for this model, the most promising first.",
    el("div", { class: "grid charts" }, report.advice.map(({ action, command, gain }) =>
      el("div", { class: "card" }, el("h3", {}, action), el("pre", {}, command), gain))));
}

for (const build of [headline, time, regions, unfused, stops, nodes, counts, advice]) build();
