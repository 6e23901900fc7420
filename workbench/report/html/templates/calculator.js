// The risk calculator. Its model is a `Calculator` record: an expression for each column of the design, the MLE, a
// factor of its covariance, and the posterior's draws. The interval is Wald's on the scale of the link.
(() => {
  const source = document.getElementById("calculator-model");
  const model = JSON.parse(source.textContent);
  const confidenceLevel = Number(source.dataset.level);
  const form = document.getElementById("calculator");
  const fields = [...form.querySelectorAll("input, select")];
  const output = form.querySelector("output");
  const drawsLessMle = decodeFloats(model.draws); // one draw's coefficients after another's

  // A formula's functions. As in R, true is 1 and false is 0.
  const FROM_MATH = ["log2", "log10", "log1p", "exp", "expm1", "sqrt", "abs", "sin", "cos", "floor"];
  const OPERATIONS = new Map([
    ["+", (...terms) => sum(terms)],
    ["*", (...factors) => factors.reduce((product, factor) => product * factor, 1)],
    ["|", (...tests) => Number(tests.some(Boolean))],
    ["&", (a, b) => Number(Boolean(a && b))],
    ["!", (a) => Number(!a)],
    ["-", (a) => -a],
    ["/", (a, b) => a / b],
    ["^", Math.pow],
    ["==", (a, b) => Number(a === b)],
    ["!=", (a, b) => Number(a !== b)],
    ["<", (a, b) => Number(a < b)],
    ["<=", (a, b) => Number(a <= b)],
    [">", (a, b) => Number(a > b)],
    [">=", (a, b) => Number(a >= b)],
    ["log", (a, base = Math.E) => Math.log(a) / Math.log(base)],
    ["ifelse", (test, yes, no) => (test ? yes : no)],
    ["sigmoid", (a) => 1 / (1 + Math.exp(-a))],
    ["erfc", erfc],
    ["pmin", Math.min],
    ["pmax", Math.max],
    ...FROM_MATH.map((name) => [name, Math[name]]),
  ]);

  // The complementary error function: by the series of erf near zero, and by Laplace's continued fraction in the tails.
  function erfc(x) {
    if (x < 0) return 2 - erfc(-x);
    const TERMS = 60;
    const height = Math.exp(-x * x) / Math.sqrt(Math.PI);
    let rest = 0;
    if (x < 2) {
      for (let k = TERMS; k > 0; k--) rest = ((1 + rest) * 2 * x * x) / (2 * k + 1);
      return 1 - 2 * x * height * (1 + rest);
    }
    for (let k = TERMS; k > 0; k--) rest = k / 2 / (x + rest);
    return height / (x + rest);
  }

  // Return the value of an expression, which is an operation's name followed by its operands.
  function evaluate([operation, ...operands], inputs) {
    switch (operation) {
      case "number":
        return operands[0];
      case "input":
        return inputs[operands[0]];
      case "pick": {
        const [factor, valueByLevel] = operands;
        return valueByLevel[inputs[factor]];
      }
      case "piecewise": {
        const [argument, knots, polynomials] = operands;
        return piecewise(evaluate(argument, inputs), knots, polynomials);
      }
      default:
        return OPERATIONS.get(operation)(...operands.map((operand) => evaluate(operand, inputs)));
    }
  }

  // Return a spline's value, by Horner's rule on the polynomial of the stretch that holds x.
  function piecewise(x, knots, polynomials) {
    const stretch = knots.filter((knot) => knot <= x).length;
    const [centre, halfWidth, coefficients] = polynomials[stretch];
    return coefficients.reduce((total, coefficient) => (total * (x - centre)) / halfWidth + coefficient, 0);
  }

  const dot = (a, b, start = 0) => a.reduce((total, value, i) => total + value * b[start + i], 0);
  const risk = (linearPredictor) => evaluate(model.mean, [linearPredictor]);

  function percent(probability) {
    if (probability < 1e-4) return "under 0.01%";
    if (probability > 0.999) return "over 99.9%";
    return `${(100 * probability).toPrecision(3)}%`;
  }

  const distanceFrom = ([low, high], value) => Math.max(low - value, value - high);

  // Return why a value is refused, or null. One that lies half the fitted range beyond it, or has a sign that no row
  // has, is more likely a slip than a patient.
  function refusal(value, { name, seen }) {
    if (Number.isNaN(value)) return `Enter a number for ${name}.`;
    if (!seen) return null;
    const [low, high] = seen;
    const isFar = distanceFrom(seen, value) > (high - low) / 2;
    const hasWrongSign = low >= 0 && value < 0;
    if (!isFar && !hasWrongSign) return null;
    return `The data have ${name} from ${rangeText(seen)}, and say nothing of ${valueText(value)}. Check it and its units.`;
  }

  function quantile(sorted, share) {
    const position = share * (sorted.length - 1);
    const below = sorted[Math.floor(position)];
    return below + (position % 1) * (sorted[Math.ceil(position)] - below);
  }

  function showRisk(title, estimate, low, high) {
    const interval = `${coverageText(confidenceLevel)} interval ${percent(low)} to ${percent(high)}`;
    addLine(output, `${title}: ${percent(estimate)} (${interval})`, [estimate, low, high]);
  }

  function spread(row, factor) {
    return Math.hypot(...factor.map((column) => dot(row, column)));
  }

  // After imputation, a row has fewer degrees of freedom the more of its variance lies between the tables.
  function criticalValue(row, standardError) {
    const table = model.z_by_share;
    if (!table?.length || !standardError) return model.z;
    const place = Math.min((spread(row, model.between) / standardError) ** 2, 1) * (table.length - 1);
    const below = Math.min(Math.floor(place), table.length - 2);
    return table[below] + (place - below) * (table[below + 1] - table[below]);
  }

  function showMle(row, linearPredictor) {
    const standardError = spread(row, model.root);
    const halfWidth = criticalValue(row, standardError) * standardError;
    const title = model.between?.length ? "Pooled risk" : "Risk at the MLE";
    showRisk(title, ...[0, -halfWidth, halfWidth].map((shift) => risk(linearPredictor + shift)));
  }

  function showPosterior(row, linearPredictor) {
    const riskAtDraw = (_, draw) => risk(linearPredictor + dot(row, drawsLessMle, draw * row.length));
    const risks = Float64Array.from({ length: drawsLessMle.length / row.length }, riskAtDraw).sort();
    const low = quantile(risks, (1 - confidenceLevel) / 2);
    const high = quantile(risks, (1 + confidenceLevel) / 2);
    showRisk("Posterior risk", sum(risks) / risks.length, low, high);
  }

  const valueText = (value) => String(Number(value.toPrecision(6))).replace("-", "−");
  const rangeText = (range) => range.map(valueText).join(" to ");

  // Return a warning about a value that gets a risk all the same, or null. A few odd rows can stretch the fitted range
  // over values that are nothing like the rest, such as a fraction among percentages.
  function warning(value, { name, seen, usual }) {
    if (seen && distanceFrom(seen, value) > 0) {
      return `The fitted rows have ${name} from ${rangeText(seen)}, so this is an extrapolation.`;
    }
    if (usual && distanceFrom(usual, value) > (usual[1] - usual[0]) / 4) {
      return `95% of the fitted rows have ${name} from ${rangeText(usual)}, and few are near ${valueText(value)}. Check it and its units.`;
    }
    return null;
  }

  // Move a number by a round step that suits its column, and not out of the fitted range.
  function nudge(field, { start, seen, usual }, sign) {
    const [low, high] = usual && usual[1] > usual[0] ? usual : seen;
    const round = 10 ** Math.floor(Math.log10((high - low) / 10));
    const step = [start, ...seen].every(Number.isInteger) ? Math.max(round, 1) : round;
    const value = field.value === "" ? start : numberIn(field) + sign * step;
    field.value = clamp(Number(value.toPrecision(12)), seen);
    update();
  }

  function update() {
    output.replaceChildren();
    const inputs = fields.map(numberIn);
    const refusals = inputs.map((value, i) => refusal(value, model.inputs[i]));
    const warnings = inputs.map((value, i) => warning(value, model.inputs[i]));
    fields.forEach((field, i) => {
      field.setAttribute("aria-invalid", Boolean(refusals[i]));
      field.classList.toggle("doubted", Boolean(warnings[i]));
    });
    if (refusals.some(Boolean)) {
      for (const text of refusals.filter(Boolean)) addLine(output, text);
      return;
    }
    const row = model.columns.map((column) => evaluate(column, inputs));
    const linearPredictor = dot(row, model.point) + evaluate(model.offset, inputs);
    if (!Number.isFinite(linearPredictor)) {
      addLine(output, "The formula cannot use these values, as a log cannot use 0.");
      return;
    }
    showMle(row, linearPredictor);
    if (drawsLessMle.length) showPosterior(row, linearPredictor);
    for (const text of warnings.filter(Boolean)) addLine(output, text);
  }

  model.inputs.forEach((input, i) => {
    if (input.seen) onArrowKeys(fields[i], (sign) => nudge(fields[i], input, sign));
  });
  form.addEventListener("input", update);
  form.addEventListener("change", update);
  // A browser that restores the fields, though the form asks it not to, does so without an input event.
  window.addEventListener("pageshow", () => setTimeout(update));
  form.addEventListener("submit", (event) => event.preventDefault());
  update();
})();
