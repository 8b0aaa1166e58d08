// The section on measured time, for a report made with --profile.

const TIME_COLORS = ["#2f7fe8", "#9455dd", "#db8b12", "#1f9d58", "#d9534f", "#17a2b8"];
const MOST_SEGMENTS = 600;

function timeByKind(layers) {
  const kinds = new Map();
  for (const { kind, baseline_seconds, candidate_seconds } of layers) {
    const [, before, after] = kinds.get(kind) ?? [kind, 0, 0];
    kinds.set(kind, [kind, before + baseline_seconds, after + candidate_seconds]);
  }
  return [...kinds.values()].sort((a, b) => Math.max(b[1], b[2]) - Math.max(a[1], a[2]));
}

// One run as a strip of its layers, in graph order. Neighbours too thin to see share a segment.
function timeStrip(label, layers, field, longest, colorOf) {
  const segments = [];
  for (const layer of layers.filter((one) => one[field] > 0)) {
    const thin = layer[field] < longest / MOST_SEGMENTS;
    if (thin && segments.at(-1)?.thin) segments.at(-1).seconds += layer[field];
    else segments.push({ layer, thin, seconds: layer[field] });
  }
  const draw = ({ layer, thin, seconds }) => el("span", {
    style: `width:${(100 * seconds) / longest}%;background:${colorOf(thin ? null : layer.kind)}`,
    title: `${duration(seconds)} · ${thin ? "small nodes" : `${layer.kind} · ${layer.original_nodes.at(-1) ?? layer.node}`}`,
  });
  return [faint(label), el("div", { class: "strip" }, segments.map(draw)), el("b", { class: "number" }, duration(sum(layers, (one) => one[field])))];
}

function time() {
  if (!report.time) return;
  const { inputs, speedup, layers } = report.time;
  const kinds = timeByKind(layers);
  const colored = kinds.slice(0, TIME_COLORS.length).map(([kind]) => kind);
  const colorOf = (kind) => TIME_COLORS[colored.indexOf(kind)] ?? "var(--before)";
  const longest = Math.max(sum(kinds, (kind) => kind[1]), sum(kinds, (kind) => kind[2]));
  const key = (kind) => el("span", {}, el("span", { class: "bar", style: `background:${colorOf(kind)}` }), kind);
  section("time", "Time", `${speedup.toFixed(2)}× as fast as the input, on ${inputs}. The layers are from profiled runs, which are a little slower.`,
    el("div", { class: "grid charts" },
      el("div", { class: "card" },
        el("div", { class: "strips" },
          timeStrip("Before", layers, "baseline_seconds", longest, colorOf),
          timeStrip("After", layers, "candidate_seconds", longest, colorOf)),
        el("div", { class: "legend keys" }, colored.map(key)))),
    el("div", { class: "grid charts" }, barChart("By kind", kinds.slice(0, CHART_ROWS), duration)),
    tableCard([...layers].sort((a, b) => b.candidate_seconds - a.candidate_seconds), [
      ["Original nodes", (layer) => layer.original_nodes.join("\n") || layer.node, "name list"], ["Now", (layer) => layer.kind],
      ["Before", (layer) => duration(layer.baseline_seconds), "number"], ["After", (layer) => duration(layer.candidate_seconds), "number"]]));
}
