// The dose lane: a pin for a bolus or a short infusion, and a block as high as its rate for a long one.

function doseText(dose, long, { units }) {
  const size = long
    ? `${figure(dose.amount / dose.duration)}${units.time && `/${units.time}`}`
    : figure(dose.amount, 4);
  return `${size}${dose.addl ? ` every ${figure(dose.ii)} ${units.time}` : ""}${dose.ss ? " · steady state" : ""}`;
}

function drawDoses(scales, editor) {
  const { x, floor } = scales;
  const taken = [];
  const knobs = []; // above all doses, since a bolus often stands at an infusion's end
  const rank = (index) => editor.locked(index) - editor.selected.has(index); // who gets a label first
  const marks = [...editor.doses.entries()]
    .sort(([a], [b]) => rank(a) - rank(b))
    .map(([index, dose]) => {
      const [long, locked, selected] = [scales.isLong(dose), editor.locked(index), editor.selected.has(index)];
      const top = floor - Math.min(scales.heightOf(dose), locked ? 0.8 * scales.room : Infinity);
      const radius = dose.addl && x(dose.ii) - x(0) < 13 ? 3.5 : 5.5;
      const shapes = startsOf(dose)
        .filter((start) => start <= scales.to && start + dose.duration >= scales.from)
        .map((start) => {
          const [x1, x2] = [x(start), x(start + dose.duration)];
          const grip = (side, at, upper) =>
            locked ? "" : segment(at, upper, at, floor, { class: "grip columns", "data-grab": side });
          if (long) {
            const knob = (side, at) =>
              box(at - 3, (top + floor) / 2 - 8, at + 3, (top + floor) / 2 + 8, {
                class: "knob",
                rx: 3,
                "data-grab": side,
              });
            if (selected)
              knobs.push(tag("g", { class: "dose selected", "data-dose": index }, knob("start", x1) + knob("end", x2)));
            return (
              box(x1, top, x2, floor, { class: "head block", rx: 2 }) +
              grip("start", x1 + 4, top) +
              grip("end", x2 - 4, top)
            );
          }
          const foot = dose.duration ? box(x1, floor - 10, Math.max(x2, x1 + 6), floor, { class: "block" }) : "";
          return (
            foot +
            segment(x1, top, x1, floor, { class: "stem" }) +
            segment(x1, top - 8, x1, floor, { class: "grip" }) +
            tag("circle", { class: "head", cx: x1, cy: top, r: radius }) +
            (dose.duration ? grip("end", Math.max(x2, x1 + 8), floor - 12) : "")
          );
        });
      const text = doseText(dose, long, editor.setup);
      const width = 6 * text.length;
      const textX =
        long && !dose.addl
          ? (Math.max(x(dose.time), scales.left) + Math.min(x(endOf(dose)), scales.right) - width) / 2
          : Math.max(x(dose.time) - (dose.addl ? 6 : width / 2), scales.left + 2);
      const textY = top - (long ? 4 : 10);
      const clashes = taken.some(
        ([from, to, at]) => textX < to + 4 && textX + width > from - 4 && Math.abs(at - textY) < 12,
      );
      const needless =
        locked && (long ? x(endOf(dose)) - x(dose.time) < width : editor.doses[index - 1]?.amount === dose.amount);
      const named = shapes.length && !clashes && !needless;
      if (named) taken.push([textX, textX + width, textY]);
      const kind = [
        "dose",
        dose.cmt === editor.setup.central ? "" : "oral",
        locked ? "locked" : "",
        selected ? "selected" : "",
      ];
      const mark = tag(
        "g",
        { class: kind.join(" "), "data-grab": "dose", "data-dose": index },
        shapes.join("") + (named ? label(textX, textY, text) : ""),
      );
      return { mark, layer: (long ? 0 : 2) + !locked };
    });
  const empty = editor.open.length
    ? ""
    : label(
        (Math.max(x(editor.plan.now), scales.left) + scales.right) / 2,
        (scales.laneTop + floor) / 2,
        "Double-click to add a dose",
        "middle",
      );
  return (
    empty +
    marks
      .sort((a, b) => a.layer - b.layer)
      .map(({ mark }) => mark)
      .join("") +
    knobs.join("")
  );
}
