// Draws stored forecasts against the exact curve. EXPLORER_DATA is written when the book is built.
// The URL holds all the state: the controls write to it, and the page is rendered from it.
document.addEventListener("DOMContentLoaded", () => {
  const COLOURS = ["#0072B2", "#009E73", "#555555", "#56B4E9", "#D55E00", "#CC79A7", "#E69F00", "#7B3294"];
  const DASHES = ["none", "7 3", "2 3", "9 3 2 3", "14 4"];
  const PARAMETERS = ["lam", "gamma", "beta"];
  const DEFAULT_SELECTION = { case: "asymmetric", lam: 0.2, gamma: 5, beta: 0.75, models: "prony,krr-g,cgru" };
  const MIN_LOG_ERROR = -12;
  const MAX_COORDINATE = 1e4; // pixels; a diverged forecast is clamped to this, far outside its chart
  const { window: historyLength, step, groups, cases } = EXPLORER_DATA;
  const MODEL_NAMES = Object.values(groups).flat();
  const form = document.getElementById("explorer-form");
  const output = document.getElementById("explorer-output");

  for (const [group, names] of Object.entries(groups)) {
    const storedNames = names.filter((name) => Object.values(cases).some(({ models }) => name in models));
    const checkboxes = storedNames.map((name) => `<label><input type="checkbox" name="models" value="${name}"> ${name}</label>`);
    form.elements[group].insertAdjacentHTML("beforeend", checkboxes.join(""));
    form.elements[group].hidden = !storedNames.length;
  }

  // Sets the controls to the held-out system nearest to the one in the URL, and returns that selection.
  function readSelectionFromUrl() {
    const requested = { ...DEFAULT_SELECTION, ...Object.fromEntries(new URLSearchParams(location.search)) };
    form.elements.case.value = Object.hasOwn(cases, requested.case) ? requested.case : DEFAULT_SELECTION.case;
    const { systems, exact, models } = cases[form.elements.case.value];
    let matching = systems;
    for (const name of PARAMETERS) {
      const values = [...new Set(matching.map((system) => system[name]))].sort((a, b) => a - b);
      const getDistance = (value) => Math.abs(value - requested[name]);
      const nearest = values.reduce((best, value) => (getDistance(value) < getDistance(best) ? value : best));
      form.elements[name].replaceChildren(...values.map((value) => new Option(value, value, false, value === nearest)));
      matching = matching.filter((system) => system[name] === nearest);
    }
    for (const checkbox of form.elements.models) checkbox.checked = requested.models.split(",").includes(checkbox.value);
    const row = systems.indexOf(matching[0]);
    const names = new FormData(form).getAll("models");
    return { system: matching[0], exact: exact[row], models: names.map((name) => getModelSeries(row, name, models[name])) };
  }

  function writeSelectionToUrl() {
    const fields = ["case", ...PARAMETERS].map((name) => `${name}=${form.elements[name].value}`);
    history.replaceState(null, "", `?${fields.join("&")}&models=${new FormData(form).getAll("models")}${location.hash}`);
  }

  function getModelSeries(row, name, stored) {
    const modelIndex = MODEL_NAMES.indexOf(name);
    const colour = COLOURS[modelIndex % COLOURS.length];
    const dashes = DASHES[Math.floor(modelIndex / COLOURS.length) % DASHES.length];
    const style = `stroke="${colour}" stroke-dasharray="${dashes}" stroke-width="2"`;
    if (!stored) return { name, style, errors: [], scores: ["not stored", "not stored"] };
    const scores = [stored.each[row], stored.mean].map((mae) => mae?.toExponential(1).replace(/-(\d)$/, "-0$1") ?? "diverged");
    return { name, colour, style, scores, errors: stored.errors[row], below: stored.below?.[row], above: stored.above?.[row] };
  }

  // A line is {name, style, values, start}, and a band {name, colour, lower, upper}. Null values are skipped.
  function renderChart({ label, ticks, format, lines, bands }, lastTime) {
    const width = Math.max(output.clientWidth, 280);
    const height = 250;
    const [left, right, top, bottom] = [60, 12, 10, 38]; // margins
    const [low, high] = [ticks[0], ticks.at(-1)];
    const x = (t) => left + (t / lastTime) * (width - left - right);
    const y = (v) => Math.max(-MAX_COORDINATE, Math.min(MAX_COORDINATE, top + ((high - v) / (high - low)) * (height - bottom - top)));
    const formatPoints = (values, start) => values.flatMap((v, i) => (v === null ? [] : `${x((start + i) * step)},${y(v)}`));
    const renderText = (px, py, anchor, content, attributes = "") => `<text x="${px}" y="${py}" text-anchor="${anchor}" ${attributes}>${content}</text>`;
    const renderLine = ({ name, style, values, start = historyLength }) =>
      `<polyline data-model="${name}" fill="none" ${style} points="${formatPoints(values, start).join(" ")}"/>`;
    const renderBand = ({ name, colour, lower, upper }) =>
      `<polygon data-model="${name}" fill="${colour}" opacity="0.2" points="${[...formatPoints(lower, historyLength), ...formatPoints(upper, historyLength).reverse()].join(" ")}"/>`;
    const times = [0, 0.2, 0.4, 0.6, 0.8, 1].map((fraction) => Math.round(fraction * lastTime));
    return `<svg class="chart" viewBox="0 0 ${width} ${height}" role="img" aria-label="${label} against time, for the models in the table">
      <rect x="${left}" y="${top}" width="${x((historyLength - 1) * step) - left}" height="${height - bottom - top}" fill="#f0f0f0"/>
      ${ticks.map((v) => `<path d="M${left},${y(v)}H${x(lastTime)}" stroke="#ddd"/>` + renderText(left - 5, y(v) + 4, "end", format(v))).join("")}
      <svg height="${height - bottom + 2}">${bands.map(renderBand).join("")}${lines.map(renderLine).join("")}</svg>
      ${times.map((t) => renderText(x(t), height - 22, "middle", t)).join("")}
      ${renderText(x(lastTime / 2), height - 6, "middle", "time")}${renderText(-height / 2 + 14, 14, "middle", label, 'transform="rotate(-90)"')}</svg>`;
  }

  const mapErrors = (model, convert) => model.errors.map((error, i) => (error === null ? null : convert(error, i)));

  function buildForecastChart(exact, models, reference) {
    const getForecast = (model, getOffset) => mapErrors(model, (error, i) => exact[historyLength + i] + error + getOffset(i));
    const lines = [reference, ...models.map((model) => ({ ...model, values: getForecast(model, () => 0) }))];
    const bands = models.filter((model) => model.below).map((model) => ({
      ...model,
      lower: getForecast(model, (i) => -model.below[i]),
      upper: getForecast(model, (i) => model.above[i]),
    }));
    return { label: "⟨σz⟩", ticks: [-1, -0.5, 0, 0.5, 1], format: String, lines, bands };
  }

  function buildErrorChart(models) {
    const toLogError = (value) => Math.max(MIN_LOG_ERROR, Math.log10(Math.abs(value)));
    const lines = models.map((model) => ({ ...model, values: mapErrors(model, toLogError) }));
    const bands = models.filter((model) => model.below).map((model) => ({
      ...model,
      lower: mapErrors(model, () => MIN_LOG_ERROR),
      upper: mapErrors(model, (error, i) => toLogError((error > 0 ? model.below : model.above)[i])), // the half of the interval towards the exact value
    }));
    return { label: "absolute error", ticks: [MIN_LOG_ERROR, -9, -6, -3, 0], format: (v) => (v ? `1e${v}` : 1), lines, bands };
  }

  function render() {
    const { system, exact, models } = readSelectionFromUrl();
    const reference = { name: "exact", values: exact, start: 0, style: 'stroke="#aaa" stroke-width="5"', scores: ["", ""] };
    const renderRow = ({ name, style, scores }) =>
      `<tr><td><svg aria-hidden="true"><path d="M0,7H40" ${style}/></svg>${name}</td><td>${scores.join("</td><td>")}</td></tr>`;
    const charts = [buildForecastChart(exact, models, reference), buildErrorChart(models)];
    output.innerHTML = `<p role="status">ε = ${system.epsilon}, λ = ${system.lam}, γ = ${system.gamma}, β = ${system.beta}</p>
      ${charts.map((chart) => renderChart(chart, (exact.length - 1) * step)).join("")}
      <table class="table"><thead><tr><th>Curve</th><th>MAE here</th><th>MAE of all 50</th></tr></thead>
      <tbody>${[reference, ...models].map(renderRow).join("")}</tbody></table>`;
  }

  form.addEventListener("change", () => {
    writeSelectionToUrl();
    render();
    writeSelectionToUrl(); // a new λ may have changed γ and β
  });
  for (const event of ["pageshow", "popstate", "resize"]) window.addEventListener(event, render);
  render();
});
