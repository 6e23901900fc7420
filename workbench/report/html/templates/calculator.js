(() => {
  const source = document.getElementById("calculator-model");
  const model = JSON.parse(source.textContent);
  const level = Number(source.dataset.level);
  const form = document.getElementById("calculator");
  const fields = [...form.querySelectorAll("input, select")];
  const output = form.querySelector("output");
  const departures = unpacked(model.draws);

  const operations = new Map([
    ["+", (...xs) => xs.reduce((a, b) => a + b, 0)],
    ["*", (...xs) => xs.reduce((a, b) => a * b, 1)],
    ["|", (...xs) => +xs.some(Boolean)],
    ["&", (a, b) => +Boolean(a && b)],
    ["!", (a) => +!a],
    ["-", (a) => -a],
    ["/", (a, b) => a / b],
    ["^", Math.pow],
    ["==", (a, b) => +(a === b)],
    ["!=", (a, b) => +(a !== b)],
    ["<", (a, b) => +(a < b)],
    ["<=", (a, b) => +(a <= b)],
    [">", (a, b) => +(a > b)],
    [">=", (a, b) => +(a >= b)],
    ["log", (a, base = Math.E) => Math.log(a) / Math.log(base)],
    ["ifelse", (test, yes, no) => (test ? yes : no)],
    ["sigmoid", (a) => 1 / (1 + Math.exp(-a))],
    ["erfc", erfc],
    ["pmin", Math.min],
    ["pmax", Math.max],
    ...["log2", "log10", "log1p", "exp", "expm1", "sqrt", "abs", "sin", "cos", "floor"].map((name) => [name, Math[name]]),
  ]);

  // By the series of erf near zero, and by Laplace's continued fraction in the tails.
  function erfc(x) {
    if (x < 0) return 2 - erfc(-x);
    let sum = 0;
    for (let k = 60; k > 0; k--) sum = x < 2 ? ((1 + sum) * 2 * x * x) / (2 * k + 1) : k / 2 / (x + sum);
    const height = Math.exp(-x * x) / Math.sqrt(Math.PI);
    return x < 2 ? 1 - 2 * x * height * (1 + sum) : height / (x + sum);
  }

  function evaluate([kind, ...parts], inputs) {
    if (kind === "number") return parts[0];
    if (kind === "input") return inputs[parts[0]];
    if (kind === "pick") return parts[1][inputs[parts[0]]];
    if (kind !== "piecewise") return operations.get(kind)(...parts.map((part) => evaluate(part, inputs)));
    const x = evaluate(parts[0], inputs);
    const [centre, half, coefficients] = parts[2][parts[1].filter((knot) => knot <= x).length];
    return coefficients.reduce((total, c) => (total * (x - centre)) / half + c, 0);
  }

  const dot = (a, b, start = 0) => a.reduce((total, value, i) => total + value * b[start + i], 0);
  const risk = (eta) => evaluate(model.mean, [eta]);
  const percent = (p) => (p < 1e-4 ? "under 0.01%" : p > 0.999 ? "over 99.9%" : `${(100 * p).toPrecision(3)}%`);

  // Half the fitted range beyond it, or of a sign that no row has, a value is more likely a slip than a patient.
  function fault(value, { name, seen }) {
    if (Number.isNaN(value)) return `Enter a number for ${name}.`;
    if (!seen) return null;
    const [low, high] = seen;
    const isFar = Math.max(low - value, value - high) > (high - low) / 2 || (low >= 0 && value < 0);
    return isFar ? `The data have ${name} from ${low} to ${high}, and say nothing of ${value}. Check it and its units.` : null;
  }

  function quantile(sorted, share) {
    const place = share * (sorted.length - 1);
    const below = sorted[Math.floor(place)];
    return below + (place % 1) * (sorted[Math.ceil(place)] - below);
  }

  function say(text, values) {
    const line = output.appendChild(document.createElement("span"));
    line.textContent = values
      ? `${text}: ${percent(values[0])} (${+(100 * level).toFixed(4)}% interval ${percent(values[1])} to ${percent(values[2])})`
      : text;
    if (values) line.dataset.values = values.join(" ");
  }

  function update() {
    output.replaceChildren();
    const inputs = fields.map((field) => (field.value === "" ? NaN : Number(field.value)));
    const faults = inputs.map((value, i) => fault(value, model.inputs[i]));
    fields.forEach((field, i) => field.setAttribute("aria-invalid", Boolean(faults[i])));
    if (faults.some(Boolean)) return faults.filter(Boolean).forEach((text) => say(text));
    const row = model.columns.map((column) => evaluate(column, inputs));
    const eta = dot(row, model.point) + evaluate(model.offset, inputs);
    if (!Number.isFinite(eta)) return say("The formula cannot use these values, as a log cannot use 0.");
    const reach = model.z * Math.hypot(...model.root.map((column) => dot(row, column)));
    say("Risk at the MLE", [eta, eta - reach, eta + reach].map(risk));
    if (departures.length) {
      const risks = Float64Array.from({ length: departures.length / row.length }, (_, i) =>
        risk(eta + dot(row, departures, i * row.length)),
      ).sort();
      const mean = risks.reduce((a, b) => a + b) / risks.length;
      say("Posterior risk", [mean, quantile(risks, (1 - level) / 2), quantile(risks, (1 + level) / 2)]);
    }
    model.inputs.forEach(({ name, seen }, i) => {
      if (seen && (inputs[i] < seen[0] || inputs[i] > seen[1])) {
        say(`The fitted rows have ${name} from ${seen[0]} to ${seen[1]}, so this is an extrapolation.`);
      }
    });
  }

  form.addEventListener("input", update);
  form.addEventListener("change", update);
  // A browser that restores the fields, though the form asks it not to, does so without an input event.
  window.addEventListener("pageshow", () => setTimeout(update));
  form.addEventListener("submit", (event) => event.preventDefault());
  update();
})();
