// Levels of a linear model with constant parameters: Python's responses to a unit dose, shifted and added.

const REMEMBERED_DOSES = 6; // before a steady state; all older ones act like one constant infusion, to within 0.1%

/** One route's response, a row per lag and a column per draw, taken as straight between lags. */
class UnitResponse {
  constructor(lags, values) {
    const width = values.length / lags.length;
    this.lags = lags;
    this.rows = lags.map((_, k) => values.subarray(k * width, (k + 1) * width));
    this.areas = [new Float64Array(width)];
    for (let k = 1; k < lags.length; k++) {
      const half = (lags[k] - lags[k - 1]) / 2;
      this.areas.push(this.areas[k - 1].map((area, c) => area + half * (this.rows[k - 1][c] + this.rows[k][c])));
    }
  }

  segment(lag) {
    let [low, high] = [0, this.lags.length - 1];
    while (high - low > 1) {
      const middle = (low + high) >> 1;
      if (this.lags[middle] <= lag) low = middle;
      else high = middle;
    }
    return low;
  }

  addBolus(levels, lag, amount) {
    if (lag <= 0 || lag >= this.lags.at(-1)) return;
    const k = this.segment(lag);
    const late = (amount * (lag - this.lags[k])) / (this.lags[k + 1] - this.lags[k]);
    const [early, before, after] = [amount - late, this.rows[k], this.rows[k + 1]];
    for (let c = 0; c < levels.length; c++) levels[c] += early * before[c] + late * after[c];
  }

  /** An infusion that began `lag` ago and never stops. */
  addRate(levels, lag, rate) {
    if (lag <= 0) return;
    const k = this.segment(lag);
    const width = this.lags[k + 1] - this.lags[k];
    const into = Math.min(lag - this.lags[k], width);
    const late = (rate * into * into) / (2 * width);
    const [early, area, before, after] = [rate * into - late, this.areas[k], this.rows[k], this.rows[k + 1]];
    for (let c = 0; c < levels.length; c++) levels[c] += rate * area[c] + early * before[c] + late * after[c];
  }

  addInfusion(levels, lag, duration, rate) {
    if (lag - duration >= this.lags.at(-1)) return;
    this.addRate(levels, lag, rate);
    this.addRate(levels, lag - duration, -rate);
  }
}

/** The band of `count` columns from `first`. Draws change places slowly, so the last order is nearly right. */
function bandOf(levels, first, count, measure) {
  const order = Int32Array.from({ length: count }, (_, k) => k);
  const sorted = new Float64Array(count);
  const band = [[], []];
  for (const row of levels) {
    for (let k = 0; k < count; k++) {
      const draw = order[k];
      const value = measure ? measure(row[first + draw], draw) : row[first + draw];
      let place = k;
      for (; place > 0 && sorted[place - 1] > value; place--) {
        sorted[place] = sorted[place - 1];
        order[place] = order[place - 1];
      }
      sorted[place] = value;
      order[place] = draw;
    }
    band[0].push(quantile(sorted, TAIL));
    band[1].push(quantile(sorted, 1 - TAIL));
  }
  return band;
}

/** Columns: the individual curve, its draws, then (if levels were used) the a priori curve and its draws. */
class Superposition {
  constructor(packed) {
    const tables = (this.tables = unpack(packed));
    const read = (values) => new UnitResponse(tables.lags, Float64Array.from(values));
    this.baseline = tables.baseline;
    this.routes = new Map();
    for (const { cmt, bolus, infusion } of tables.routes) {
      const response = read(bolus);
      this.routes.set(cmt, { bolus: response, infusion: infusion ? read(infusion) : response });
    }
    this.buffer = new Float64Array(0);
  }

  addDose(row, dose, time) {
    const { bolus, infusion } = this.routes.get(dose.cmt);
    const lag = time - dose.time;
    for (let k = dose.ss ? -REMEMBERED_DOSES : 0; k <= dose.addl && k * dose.ii < lag; k++) {
      if (dose.duration) infusion.addInfusion(row, lag - k * dose.ii, dose.duration, dose.amount / dose.duration);
      else bolus.addBolus(row, lag - k * dose.ii, dose.amount);
    }
    if (dose.ss) {
      const older = dose.duration ? infusion : bolus;
      older.addRate(row, Infinity, dose.amount / dose.ii);
      older.addRate(row, lag + (REMEMBERED_DOSES + 0.5) * dose.ii - dose.duration / 2, -dose.amount / dose.ii);
    }
  }

  levels(plan, times) {
    const width = this.baseline.length;
    if (this.buffer.length < times.length * width) this.buffer = new Float64Array(2 * times.length * width);
    const doses = byTime(plan.doses);
    return times.map((time, point) => {
      const row = this.buffer.subarray(point * width, (point + 1) * width);
      const begun = doses.filter((dose) => dose.time < time);
      const replacing = begun.findLastIndex((dose) => dose.ss === 1); // a steady state replaces all before it
      row.set(this.baseline);
      for (const dose of begun.slice(Math.max(replacing, 0))) this.addDose(row, dose, time);
      return row;
    });
  }

  /** The same answer as Python's, with only the bands that are on show. */
  answer(plan, day, measured) {
    const { draws, priorDraws, noise, error } = this.tables;
    const grid = buildGrid(plan);
    const levels = this.levels(plan, grid.times);
    const measure = (level, draw) =>
      error.kind === "lognormal"
        ? level * Math.exp(error.proportional * noise[draw])
        : Math.max(0, level + Math.sqrt(error.additive ** 2 + (error.proportional * level) ** 2) * noise[draw]);
    const curveAt = (first, count) => ({
      line: levels.map((row) => row[first]),
      [measured ? "measured" : "band"]: bandOf(levels, first + 1, count, measured ? measure : null),
    });
    return {
      times: grid.times,
      individual: curveAt(0, draws),
      prior: priorDraws ? curveAt(draws + 1, priorDraws) : null,
      readouts: readOut(plan, grid, levels, draws, day),
    };
  }
}
