// The picture: levels above, doses below, on one time axis. Whatever can be grabbed carries `data-grab`.

const MARGIN = { left: 52, right: 14, top: 24, axis: 24, gap: 10 };

const tag = (name, attributes, inside = "") =>
  `<${name} ${Object.entries(attributes).map(([key, value]) => `${key}="${typeof value === "number" ? +value.toFixed(1) : value}"`).join(" ")}>${inside}</${name}>`;
const label = (x, y, text, kind = "") => tag("text", { x, y, class: kind }, escapeText(text));
const segment = (x1, y1, x2, y2, rest) => tag("line", { x1, y1, x2, y2, ...rest });
const box = (x1, y1, x2, y2, rest) => tag("rect", { x: x1, y: y1, width: Math.max(x2 - x1, 0), height: Math.max(y2 - y1, 0), ...rest });

/** The value in use while it is near the one wanted, so that the picture does not jump at every edit. */
const steady = (wanted, used, least, most) => (used >= least * wanted && used <= most * wanted ? used : wanted);

/** Pixels for times, levels, amounts and rates. Made anew for each picture, but kept through a drag. */
class Scales {
  constructor({ width, height }, editor, answer, options, overlays, before) {
    const { plan, doses } = editor;
    const first = firstTime(plan);
    const span = plan.until - first;
    [this.from, this.to] = options.view ?? [first - 0.04 * span, plan.until + 0.025 * span];
    [this.width, this.height, this.log] = [width, height, options.log];
    [this.left, this.right, this.top] = [MARGIN.left, width - MARGIN.right, MARGIN.top];
    this.floor = height - MARGIN.axis;
    this.laneTop = this.floor - clamp(height * 0.24, 84, 130);
    this.bottom = this.laneTop - MARGIN.gap;

    const inView = (times, values) => values.filter((_, k) => times[k] >= this.from && times[k] <= this.to);
    const { trough, peak, band } = plan.target;
    const limits = [...(trough ?? []), ...(peak ?? []), ...band.flatMap((step) => [step.low, step.high])];
    const lines = overlays.flatMap((overlay) => inView(overlay.times, overlay.line));
    const shown = [...limits, ...lines, ...plan.levels.map((level) => level.value)];
    if (answer) {
      shown.push(...inView(answer.times, (bandOn(answer.individual, options) ?? [[], answer.individual.line])[1]));
      if (answer.prior && options.prior) shown.push(...inView(answer.times, answer.prior.line));
    }
    const highest = (shown.reduce((a, b) => Math.max(a, b), 0) || 1) * (this.log ? 1.6 : 1.12);
    this.highest = steady(highest, before?.log === this.log && before.highest, 0.93, 1.4);
    const positive = [...shown, ...(answer?.individual.line ?? [])].filter((value) => value > this.highest / 1e4);
    this.lowest = positive.reduce((a, b) => Math.min(a, b), this.highest / 10) / 1.5;

    this.shortest = span / 60; // a shorter infusion is drawn by its amount, like a bolus
    const tallest = (long, list) => Math.max(...list.filter((dose) => this.isLong(dose) === long).map(this.sizeOf));
    const planned = editor.open.map((index) => doses[index]);
    // A loading dose of the past is cut off, rather than dwarf the doses that can be dragged.
    const full = (long) => Math.min(tallest(long, doses), 2 * Math.abs(tallest(long, planned)));
    this.room = this.floor - this.laneTop;
    this.perAmount = steady((0.6 * this.room) / full(false), before?.perAmount, 0.5, 1.3);
    this.perRate = steady((0.5 * this.room) / full(true), before?.perRate, 0.5, 1.5);
  }

  x = (time) => this.left + ((time - this.from) / (this.to - this.from)) * (this.right - this.left);
  time = (x) => this.from + ((x - this.left) / (this.right - this.left)) * (this.to - this.from);
  isLong = (dose) => dose.duration >= this.shortest;
  sizeOf = (dose) => (this.isLong(dose) ? dose.amount / dose.duration : dose.amount);

  y = (level) => {
    const share = this.log ? Math.log(Math.max(level, 1e-300) / this.lowest) / Math.log(this.highest / this.lowest) : level / this.highest;
    return this.bottom - clamp(share, -0.1, 3) * (this.bottom - this.top);
  };

  level(y) {
    const share = (this.bottom - y) / (this.bottom - this.top);
    return this.log ? this.lowest * (this.highest / this.lowest) ** share : share * this.highest;
  }

  heightOf(dose) {
    const scale = this.isLong(dose) ? this.perRate : this.perAmount;
    return scale > 0 ? Math.max(this.sizeOf(dose) * scale, 9) : 40;
  }
}

const bandOn = (curve, options) => (options.measured ? curve.measured : curve.band);

function drawAxes(scales, setup) {
  const { x, y, left, right, top, bottom, floor, laneTop, highest, lowest } = scales;
  const decades = ticks(Math.log10(lowest) - 1, Math.log10(highest), 1).map((power) => 10 ** power);
  const levels = scales.log
    ? decades.flatMap((decade) => (decades.length > 4 ? [decade] : [decade, 2 * decade, 5 * decade])).filter((level) => level >= lowest && level <= highest)
    : ticks(0, highest, roundStep((highest * 30) / (bottom - top)));
  const step = timeStep(((scales.to - scales.from) * 52) / (right - left), setup.day);
  const upright = (middle, text) => tag("text", { class: "title", transform: `translate(12 ${middle}) rotate(-90)` }, escapeText(text));
  return [
    box(left, laneTop, right, floor, { class: "lane", rx: 4, "data-grab": "lane" }),
    ...levels.map((level) => segment(left, y(level), right, y(level), { class: "rule" }) + label(left - 6, y(level) + 4, figure(level), "end")),
    ...ticks(scales.from, scales.to, step).map((time) => segment(x(time), top, x(time), floor, { class: "rule" }) + label(x(time), floor + 16, time, "middle")),
    upright((top + bottom) / 2, `Concentration${setup.units.concentration && ` (${setup.units.concentration})`}`),
    upright((laneTop + floor) / 2, `Dose${setup.units.amount && ` (${setup.units.amount})`}`),
    label(6, floor + 16, `Time${setup.units.time && ` (${setup.units.time})`}`, "title start"),
  ].join("");
}

const pointsOf = ({ x, y }, times, values) => times.map((time, k) => `${x(time).toFixed(2)},${y(values[k]).toFixed(2)}`);

function drawLine(scales, times, curve, kind) {
  return curve ? tag("path", { class: `curve ${kind}`, d: `M${pointsOf(scales, times, curve.line).join("L")}` }) : "";
}

function drawBand(scales, times, band, ...kinds) {
  if (!band) return [];
  const d = `M${[...pointsOf(scales, times, band[1]), ...pointsOf(scales, times, band[0]).reverse()].join("L")}Z`;
  return kinds.map((kind) => tag("path", { class: `band ${kind}`, d }));
}

/** Each range of the target as [picture, handles]: the handles go on top of the curves. */
function drawTarget(scales, plan) {
  const { x, y } = scales;
  const { band, trough, peak } = plan.target;
  const ranges = band.map((step, k) => [k, "", step.start, band[k + 1]?.start ?? Math.max(plan.until, step.start), step.low, step.high]);
  if (trough) ranges.push(["trough", "trough ", judgedFrom(plan), plan.until, ...trough]);
  if (peak) ranges.push(["peak", "peak ", judgedFrom(plan), plan.until, ...peak]);
  return ranges.map(([key, name, start, end, low, high]) => {
    const [x1, x2, y1, y2] = [x(start), x(end), high === null ? scales.top : y(high), low === null ? scales.bottom : y(low)];
    const edge = (side, at) => segment(x1, at, x2, at, { class: "limit" }) + segment(x1, at, x2, at, { class: "grip rows", "data-grab": side, "data-key": key });
    const text = name + rangeText(low, high);
    const textEnd = Math.min(x2, scales.right) - 5;
    const handles = [
      low === null ? "" : edge("low", y2),
      high === null ? "" : edge("high", y1),
      name ? "" : segment(x1, y1, x1, y2, { class: "grip columns", "data-grab": "step", "data-key": key }),
      textEnd - x1 < 6 * text.length ? "" : tag("text", { x: textEnd, y: high === null ? y2 - 8 : y1 - 7, class: "range end", "data-grab": "range", "data-key": key }, text),
    ];
    return [box(x1, y1, x2, y2, { class: low === null || high === null ? "target open" : "target" }), handles.join("")];
  });
}

function drawLevels({ x, y }, plan) {
  return plan.levels.map((level) => {
    const [cx, cy, kind] = [x(level.time), y(level.value), level.time > plan.now ? "level unused" : "level"];
    return level.censored
      ? tag("path", { class: kind, d: `M${cx - 5},${cy - 4 * level.censored}h10l-5,${9 * level.censored}z` })
      : tag("circle", { class: kind, cx, cy, r: 4.5 });
  }).join("");
}

/** Where a covariate changes. Names are left off once they would run into each other. */
function drawChanges({ x, top, bottom }, { changes }) {
  return changes.map(([time, text], k) => {
    const room = x(changes[k + 1]?.[0] ?? Infinity) - x(time) > 6.5 * text.length;
    return segment(x(time), top, x(time), bottom, { class: "change" }) + (room ? label(x(time) + 4, bottom - 5, text, "change") : "");
  }).join("");
}

function doseText(dose, long, { units }) {
  const size = long ? `${figure(dose.amount / dose.duration)}${units.time && `/${units.time}`}` : figure(dose.amount, 4);
  return `${size}${dose.addl ? ` every ${figure(dose.ii)} ${units.time}` : ""}${dose.ss ? " · steady state" : ""}`;
}

function drawDoses(scales, editor) {
  const { x, floor } = scales;
  const taken = [];
  const knobs = []; // above all doses, since a bolus often stands at an infusion's end
  const rank = (index) => editor.locked(index) - editor.selected.has(index); // who gets a label first
  const marks = [...editor.doses.entries()].sort(([a], [b]) => rank(a) - rank(b)).map(([index, dose]) => {
    const [long, locked, selected] = [scales.isLong(dose), editor.locked(index), editor.selected.has(index)];
    const top = floor - Math.min(scales.heightOf(dose), locked ? 0.8 * scales.room : Infinity);
    const radius = dose.addl && x(dose.ii) - x(0) < 13 ? 3.5 : 5.5;
    const shapes = startsOf(dose).filter((start) => start <= scales.to && start + dose.duration >= scales.from).map((start) => {
      const [x1, x2] = [x(start), x(start + dose.duration)];
      const grip = (side, at, upper) => (locked ? "" : segment(at, upper, at, floor, { class: "grip columns", "data-grab": side }));
      if (long) {
        const knob = (side, at) => box(at - 3, (top + floor) / 2 - 8, at + 3, (top + floor) / 2 + 8, { class: "knob", rx: 3, "data-grab": side });
        if (selected) knobs.push(tag("g", { class: "dose selected", "data-dose": index }, knob("start", x1) + knob("end", x2)));
        return box(x1, top, x2, floor, { class: "head block", rx: 2 }) + grip("start", x1 + 4, top) + grip("end", x2 - 4, top);
      }
      const foot = dose.duration ? box(x1, floor - 10, Math.max(x2, x1 + 6), floor, { class: "block" }) : "";
      return foot + segment(x1, top, x1, floor, { class: "stem" }) + segment(x1, top - 8, x1, floor, { class: "grip" }) +
        tag("circle", { class: "head", cx: x1, cy: top, r: radius }) + (dose.duration ? grip("end", Math.max(x2, x1 + 8), floor - 12) : "");
    });
    const text = doseText(dose, long, editor.setup);
    const width = 6 * text.length;
    const textX = long && !dose.addl ? (Math.max(x(dose.time), scales.left) + Math.min(x(endOf(dose)), scales.right) - width) / 2 : Math.max(x(dose.time) - (dose.addl ? 6 : width / 2), scales.left + 2);
    const textY = top - (long ? 4 : 10);
    const clashes = taken.some(([from, to, at]) => textX < to + 4 && textX + width > from - 4 && Math.abs(at - textY) < 12);
    const needless = locked && (long ? x(endOf(dose)) - x(dose.time) < width : editor.doses[index - 1]?.amount === dose.amount);
    const named = shapes.length && !clashes && !needless;
    if (named) taken.push([textX, textX + width, textY]);
    const kind = ["dose", dose.cmt === editor.setup.central ? "" : "oral", locked ? "locked" : "", selected ? "selected" : ""];
    const mark = tag("g", { class: kind.join(" "), "data-grab": "dose", "data-dose": index }, shapes.join("") + (named ? label(textX, textY, text) : ""));
    return { mark, layer: (long ? 0 : 2) + !locked };
  });
  const empty = editor.open.length ? "" : label((Math.max(x(editor.plan.now), scales.left) + scales.right) / 2, (scales.laneTop + floor) / 2, "Double-click to add a dose", "middle");
  return empty + marks.sort((a, b) => a.layer - b.layer).map(({ mark }) => mark).join("") + knobs.join("");
}

/** A line that is moved by its flag, or by its part above the doses. */
function drawMarker(scales, name, time, text) {
  const at = scales.x(time);
  if (at < scales.left - 1 || at > scales.right + 1) return "";
  const half = 3.2 * text.length + 8;
  const middle = clamp(at, half, scales.width - half - 1);
  return tag("g", { class: `marker ${name}`, "data-grab": name },
    segment(at, 18, at, scales.floor, { class: "pole" }) + segment(at, 18, at, scales.bottom, { class: "grip columns" }) +
    box(middle - half, 1, middle + half, 19, { class: "flag", rx: 9 }) + label(middle, 14, text, "middle"));
}

function drawChart(scales, editor, answer, options, overlays) {
  const { plan, setup } = editor;
  const { left, right, top, bottom, floor } = scales;
  // A nested svg clips without an id, which two timelines on one page would share.
  const clipped = (y1, y2, inside) => tag("svg", { x: left, y: y1, width: right - left, height: y2 - y1, viewBox: `${left} ${y1.toFixed(1)} ${right - left} ${(y2 - y1).toFixed(1)}` }, inside);
  const target = drawTarget(scales, plan);
  const { times, individual } = answer ?? {};
  const prior = options.prior && answer?.prior;
  const [backing, band] = drawBand(scales, times, individual && bandOn(individual, options), "backing", "individual");
  const curves = [
    ...(prior ? [...drawBand(scales, times, bandOn(prior, options), "prior"), backing] : []), // or orange and blue mix to grey
    ...target.map(([picture]) => picture),
    band,
    drawLine(scales, times, prior, "prior"),
    ...overlays.map((overlay) => tag("g", { style: `color:${overlay.colour}` }, drawLine(scales, overlay.times, overlay, "pinned"))),
    drawLine(scales, times, individual, "individual"),
  ];
  const marquee = options.marquee ? box(Math.min(...options.marquee), scales.laneTop, Math.max(...options.marquee), floor, { class: "marquee" }) : "";
  return [
    drawAxes(scales, setup),
    box(left, top, clamp(scales.x(plan.now), left, right), floor, { class: "history" }),
    clipped(top, bottom, curves.join("")),
    drawMarker(scales, "until", plan.until, `horizon ${figure(plan.until, 4)}`),
    drawMarker(scales, "now", plan.now, `now ${figure(plan.now, 4)} ${setup.units.time}`.trim()),
    clipped(top, bottom + 6, target.map(([, handles]) => handles).join("") + drawChanges(scales, setup) + drawLevels(scales, plan)),
    clipped(top, floor + 1, drawDoses(scales, editor) + marquee),
  ].join("");
}
