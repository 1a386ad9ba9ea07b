// The row of read-outs, the legend and the tooltip.

function drawReadouts(readouts, plan, { units, uncertain }) {
  const tile = (key, title, value, unit, note, help) =>
    `<div class="tile" data-readout="${key}" title="${help}"><span>${escapeText(title)}</span>` +
    `<div><b>${value}</b> <small>${escapeText(unit)}</small></div><em>${note || "&nbsp;"}</em></div>`;
  const spread = (key, title, unit, help) => {
    const values = readouts?.[key];
    const range =
      values && uncertain
        ? `90%: ${values
            .slice(1)
            .map((value) => figure(value, value < 0.1 ? 2 : 3))
            .join("–")}`
        : "";
    return tile(key, title, figure(values?.[0]), values ? unit : "", range, help);
  };
  const [chance] = readouts?.probability ?? [];
  const [inside, below, above] = ["time_in", "time_below", "time_above"].map((key) => readouts?.[key]?.[0]);
  const window = `From ${figure(judgedFrom(plan), 4)} to ${figure(plan.until, 4)} ${escapeText(units.time)}.`;
  const verdict = uncertain ? percent(chance) : chance ? "Yes" : "No";
  const given = drugBetween(plan.doses, -Infinity, plan.now);
  return [
    tile(
      "probability",
      uncertain ? "Chance of meeting target" : "Meets target",
      chance === undefined ? "–" : verdict,
      "",
      chance === undefined
        ? readouts && "Set one under Target"
        : `<i class="meter"><i style="width:${100 * chance}%"></i></i>`,
      `Share of the plausible curves of this patient that meet every part of the target. Measurement error is left out. ${window}`,
    ),
    tile(
      "time_in",
      "Time in target",
      inside === undefined ? "–" : percent(inside),
      "",
      inside !== undefined && `${percent(below)} below · ${percent(above)} above`,
      `The drawn curve against the band; with no band, against the range of the trough, up to the limit of the peak if there is one. ${window}`,
    ),
    spread(
      "trough",
      "Lowest trough",
      units.concentration,
      `The lowest level just before a dose or at the horizon. ${window}`,
    ),
    spread("peak", "Peak", units.concentration, `The highest level. ${window}`),
    spread("auc_day", "AUC per 24 h", units.auc, `Area under the curve, averaged per day. ${window}`),
    spread(
      "auc_interval",
      readouts?.interval ? `AUC, last ${figure(readouts.interval[0])} ${units.time}` : "AUC per interval",
      units.auc,
      "Area under the curve over the last whole dosing interval.",
    ),
    tile(
      "total",
      "Drug to give",
      figure(readouts?.total[0], 4),
      units.amount,
      given ? `${figure(given, 4)} given so far` : "",
      "Total from now to the horizon.",
    ),
  ].join("");
}

function drawLegend(answer, plan, overlays) {
  const key = (kind, text, style = "") =>
    `<span><i class="key ${kind}" style="${style}"></i>${escapeText(text)}</span>`;
  return [
    key("individual", answer?.prior ? "Forecast" : "A priori"),
    plan.levels.length ? key("level", "Levels") : "",
    ...overlays.map((overlay) => key("pinned", overlay.name, `color:${overlay.colour}`)),
  ].join("");
}

function drawTooltip(time, answer, options, overlays, { units, uncertain }) {
  const valueAt = (times, values) => {
    const k = times.findIndex((point) => point >= time);
    return k < 1
      ? NaN
      : values[k - 1] + ((values[k] - values[k - 1]) * (time - times[k - 1])) / (times[k] - times[k - 1]);
  };
  const line = (name, times, curve) => {
    const band = uncertain || options.measured ? bandOn(curve, options) : null;
    const range = band ? ` (${band.map((side) => figure(valueAt(times, side))).join("–")})` : "";
    return `<div>${escapeText(name)} <b>${figure(valueAt(times, curve.line))}</b>${range}</div>`;
  };
  return [
    `<div>${figure(time, 4)} ${escapeText(units.time)}</div>`,
    line(answer.prior ? "Forecast" : "A priori", answer.times, answer.individual),
    answer.prior && options.prior ? line("A priori", answer.times, answer.prior) : "",
    ...overlays.map((overlay) => line(overlay.name, overlay.times, overlay)),
  ].join("");
}
