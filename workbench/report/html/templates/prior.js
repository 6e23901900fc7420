// "Try another prior": one parameter's posterior under a normal prior that the reader moves. Its data come from
// prior_slider.py.
//
// Nothing is fitted again. Each saved draw is given the importance weight (new prior) / (fitted prior), and an answer
// is withheld if the weights leave too few effective draws.
//
// Throughout, `u` is a value on the scale on which the prior is normal: the parameter itself, its log or its logit.
// A prior is { centre, width }, its mean and SD on that scale.
(() => {
  const { level: confidenceLevel, z, parameters } = JSON.parse(document.getElementById("prior-draws").textContent);
  const form = document.getElementById("prior");
  const { parameter: menu, centre, centreSlider, width, widthSlider, benefit, tip, restart } = form.elements;
  const picture = form.querySelector("svg");
  const output = form.querySelector("output");
  const tail = (1 - confidenceLevel) / 2;
  const coverage = coverageText(confidenceLevel);

  // Effective draws that an answer needs: in all, and beyond each end of its interval.
  const LEAST_DRAWS = 200;
  const LEAST_DRAWS_IN_A_TAIL = 10;
  const WIDE_PRIOR = 4; // in posterior SDs
  const SLIDER_STEPS = 200;
  const GRID_STEPS = 120;
  const PLOT = { left: 10, right: 350, top: 8, bottom: 170 }; // in the picture's viewBox
  const SCALES = {
    identity: { toU: (x) => x, fromU: (u) => u, family: "Normal", values: "a number" },
    log: { toU: Math.log, fromU: Math.exp, family: "LogNormal", values: "a number above 0" },
    logit: {
      toU: (p) => Math.log(p / (1 - p)),
      fromU: (u) => 1 / (1 + Math.exp(-u)),
      family: "LogitNormal",
      values: "a number between 0 and 1",
    },
  };

  let parameter; // the chosen one, as `prepared` returns it
  let tipping; // its tipping point
  let prior;

  const clamp = (value, [low, high]) => Math.min(Math.max(value, low), high);
  const rounded = (value, digits) => Number(value.toPrecision(digits));
  const sceptic = (priorWidth) => ({ centre: 0, width: priorWidth });

  // Reweighting

  // Return the posterior under a prior: its weights, median and interval, and whether the draws suffice for them.
  function posteriorUnder({ centre: mean, width: sd }) {
    const { draws, logPriors } = parameter; // the draws are in ascending order
    const weights = normalised(draws.map((u, i) => -0.5 * ((u - mean) / sd) ** 2 - logPriors[i]));
    const [low, median, high] = quantilePositions(weights, [tail, 0.5, 1 - tail]);
    const inAll = effectiveDraws(weights);
    const inTails = Math.min(effectiveDraws(weights.subarray(0, low + 1)), effectiveDraws(weights.subarray(high)));
    return {
      weights,
      median: draws[median],
      ends: [draws[low], draws[high]],
      sd: (draws[high] - draws[low]) / (2 * z), // of a normal with that interval
      excludesZero: draws[low] > 0 || draws[high] < 0,
      belowZero: sum(weights.filter((_, i) => draws[i] < 0)),
      effectiveDraws: inAll,
      isReliable: inAll >= LEAST_DRAWS && inTails >= LEAST_DRAWS_IN_A_TAIL,
    };
  }

  function normalised(logWeights) {
    const largest = logWeights.reduce((a, b) => Math.max(a, b));
    const weights = logWeights.map((logWeight) => Math.exp(logWeight - largest));
    const total = sum(weights);
    return weights.map((weight) => weight / total);
  }

  function quantilePositions(weights, shares) {
    let total = 0;
    const cumulative = weights.map((weight) => (total += weight));
    return shares.map((share) => Math.max(0, cumulative.findIndex((reached) => reached >= share)));
  }

  // Return Kish's effective sample size, reduced for the chains' autocorrelation.
  function effectiveDraws(weights) {
    return (parameter.efficiency * sum(weights) ** 2) / sum(weights.map((weight) => weight * weight)) || 0;
  }

  // The tipping point

  // Search from wide to narrow for the widest prior, centred on no effect, under which the interval holds no effect.
  // The result has one of these, or none if the draws cannot tell:
  //   width            the width of that prior
  //   isNeverClear     true if even a wide prior's interval holds no effect
  //   clearDownTo      the narrowest width that the draws can follow, at which the interval still excludes no effect;
  //                    with `approximateWidth`, if a normal approximation can be trusted to go further
  function tippingPoint() {
    const [, widest] = parameter.widthRange;
    let lastClear = null;
    for (let trial = widest; trial > parameter.sd / 20; trial *= 0.85) {
      const posterior = posteriorUnder(sceptic(trial));
      if (!posterior.isReliable) {
        if (lastClear) break;
      } else if (posterior.excludesZero) {
        lastClear = { width: trial, posterior };
      } else if (lastClear) {
        return { width: bisectedWidth(trial, lastClear.width) };
      } else {
        return { isNeverClear: trial > WIDE_PRIOR * posterior.sd };
      }
    }
    if (!lastClear) return {};
    return { clearDownTo: lastClear.width, approximateWidth: approximateTippingWidth(lastClear) };
  }

  function bisectedWidth(unclear, clear) {
    for (let i = 0; i < 12; i++) {
      const middle = Math.sqrt(unclear * clear);
      if (posteriorUnder(sceptic(middle)).excludesZero) clear = middle;
      else unclear = middle;
    }
    return unclear;
  }

  // Return the tipping width for a normal likelihood. It is null unless the log-likelihood is near a parabola, and
  // the approximation predicts what the draws show as far as they go.
  function approximateTippingWidth({ width: lastWidth, posterior }) {
    if (!parameter.mle) return null;
    const [estimate, se] = parameter.mle;
    const predictedMedian = (estimate * lastWidth ** 2) / (lastWidth ** 2 + se ** 2);
    const agrees = Math.abs(posterior.median - predictedMedian) < 0.25 * posterior.sd;
    const tippingWidth = (se * z) / Math.sqrt((estimate / se) ** 2 - z ** 2);
    return agrees && tippingWidth < lastWidth ? tippingWidth : null;
  }

  // Words

  const displayed = (u) => parameter.displayScale.fromU(u);
  const withoutRoundingError = (value) => (Math.abs(value) < 1e-7 * parameter.sd ? 0 : value);

  // Return enough significant digits to show a change of one posterior SD.
  function digitsFor(u) {
    const inSds = Math.abs(displayed(u) / (displayed(u + parameter.sd) - displayed(u)));
    return clamp(Math.ceil(Math.log10(inSds) + 1) || 3, [3, 9]);
  }

  const valueText = (u) => String(rounded(displayed(u), digitsFor(u))).replace("-", "−");
  const endsOf = ({ centre: mean, width: sd }) => [mean - z * sd, mean + z * sd].map(valueText);

  function percent(probability) {
    if (probability < 0.005) return "under 0.5%";
    if (probability > 0.995) return "over 99.5%";
    return `${Math.min(Math.round(100 * probability), 99)}%`;
  }

  function report(posterior) {
    output.replaceChildren();
    addLine(output, `The prior puts ${coverage} between ${endsOf(prior).join(" and ")}.`).className = "plain";
    if (posterior.isReliable) reportPosterior(posterior);
    else addLine(output, withheldText());
    if (parameter.hasNull) {
      addLine(output, tippingText(), tipping.width ? [tipping.width] : null).className = "plain tipping";
    }
  }

  function reportPosterior({ median, ends, belowZero }) {
    const higherIsBetter = benefit.value === "1";
    const chance = higherIsBetter ? 1 - belowZero : belowZero;
    let text = `Posterior: ${valueText(median)} (${coverage} interval ${ends.map(valueText).join(" to ")}).`;
    if (parameter.hasNull) {
      // Only a formula says which parameters are effects.
      const side = higherIsBetter ? "above" : "below";
      const event = parameter.isFormula ? "of benefit" : `that it is ${side} 0 (of benefit, if it is an effect)`;
      text += ` Probability ${event}: ${percent(chance)}.`;
    }
    addLine(output, text, [...[median, ...ends].map(displayed), chance]);
  }

  function withheldText() {
    const mean = rounded(withoutRoundingError(prior.centre), 4);
    const distribution = `${SCALES[parameter.scale].family}(${mean}, ${rounded(prior.width, 3)})`;
    let remedy = `the prior ${distribution}`;
    if (parameter.isFormula && parameter.scale !== "logit") {
      const labelForShell = parameter.label.replaceAll("'", "'\\''");
      remedy = `--prior '${labelForShell}=${distribution}'`;
    }
    return (
      "Withheld: this prior takes the posterior where too few of the saved draws lie. " +
      `For the answer, fit again with ${remedy}.`
    );
  }

  function tippingText() {
    const noEffect = valueText(0);
    const belief = (sd) => `${coverage} sure that it lies between ${endsOf(sceptic(sd)).join(" and ")}`;
    if (tipping.isNeverClear) {
      const meaning = parameter.isFormula ? ", which is no effect" : "";
      return `There is no tipping point: even under a wide prior, the interval includes ${noEffect}${meaning}.`;
    }
    if (tipping.width) {
      return (
        `Tipping point: the interval reaches ${noEffect} for a sceptic who was ${belief(tipping.width)}. ` +
        "Anyone more open is convinced."
      );
    }
    if (!tipping.clearDownTo) return "The saved draws cannot show the tipping point.";
    let text = `The result holds for a sceptic who was ${belief(tipping.clearDownTo)}. The saved draws can follow no further.`;
    if (tipping.approximateWidth) {
      text += ` By a normal approximation, the result no longer holds for one who was ${belief(tipping.approximateWidth)}.`;
    }
    return text;
  }

  // The picture

  const pictured = (name) => picture.querySelector(`[data-draw="${name}"]`);

  function xOf(u) {
    const [left, right] = parameter.view;
    return PLOT.left + ((PLOT.right - PLOT.left) * (u - left)) / (right - left);
  }

  function grid() {
    const [left, right] = parameter.view;
    return Array.from({ length: GRID_STEPS + 1 }, (_, i) => left + (i * (right - left)) / GRID_STEPS);
  }

  const normalCurve = ({ centre: mean, width: sd }) => grid().map((u) => [u, Math.exp(-0.5 * ((u - mean) / sd) ** 2)]);

  // Draw a curve through points [u, height], with heights from 0 to 1. With no points, hide it and its key.
  function drawCurve(name, points) {
    const [left, right] = parameter.view;
    const visible = points.filter(([u, height]) => u >= left && u <= right && height !== null);
    const steps = visible.map(([u, height], i) => {
      const y = PLOT.bottom - height * (PLOT.bottom - PLOT.top);
      return `${i ? "L" : "M"}${xOf(u).toFixed(1)} ${y.toFixed(1)}`;
    });
    pictured(name).setAttribute("d", steps.join(""));
    const key = form.querySelector(`[data-key="${name}"]`);
    if (key) key.hidden = !visible.length;
  }

  // Draw what does not depend on the prior.
  function drawFrame() {
    const { profile, scale, hasNull, measure } = parameter;
    drawCurve("profile", profile ? profile.x.map((x, i) => [SCALES[scale].toU(x), profile.y[i]]) : []);
    const tippingWidth = tipping.width || tipping.approximateWidth;
    drawCurve("tipping", tippingWidth ? normalCurve(sceptic(tippingWidth)) : []);
    const outOfSight = -10;
    for (const end of ["x1", "x2"]) pictured("null").setAttribute(end, hasNull ? xOf(0) : outOfSight);
    pictured("title").textContent = measure.slice(0, 56);
    pictured("ticks").replaceChildren(...ticks().map(tickLabel));
  }

  // Return the value of no effect, and round values spread along the axis wherever their labels have room.
  function ticks() {
    const [left, right] = parameter.view;
    const chosen = parameter.hasNull && left < 0 && right > 0 ? [0] : [];
    for (const share of [0.1, 0.3, 0.5, 0.7, 0.9]) {
      const tick = roundValueNear(left + share * (right - left));
      const room = 7 * Math.max(6, valueText(tick).length);
      if (chosen.every((other) => Math.abs(xOf(other) - xOf(tick)) > room)) chosen.push(tick);
    }
    return chosen;
  }

  function roundValueNear(u) {
    for (let digits = 1; digits <= 7; digits++) {
      const candidate = parameter.displayScale.toU(rounded(displayed(u), digits));
      if (Math.abs(candidate - u) < parameter.sd / 2) return candidate;
    }
    return u;
  }

  function tickLabel(u) {
    const label = document.createElementNS(picture.namespaceURI, "text");
    label.setAttribute("x", xOf(u));
    label.setAttribute("y", PLOT.bottom + 20);
    label.textContent = valueText(u);
    return label;
  }

  function drawPriorAndPosterior(posterior) {
    const isShown = posterior?.isReliable;
    drawCurve("prior", normalCurve(prior));
    drawCurve("interval", isShown ? posterior.ends.map((u) => [clamp(u, parameter.view), 0]) : []);
    drawCurve("posterior", isShown ? densityCurve(posterior) : []);
  }

  // Return a gaussian kernel estimate of the weighted draws' density, scaled to a peak of 1.
  function densityCurve(posterior) {
    const points = grid();
    const spacing = points[1] - points[0];
    const masses = points.map(() => 0);
    parameter.draws.forEach((u, i) => {
      const bin = Math.round((u - points[0]) / spacing);
      if (bin >= 0 && bin < masses.length) masses[bin] += posterior.weights[i];
    });
    const bandwidth = Math.max(0.6, (posterior.sd * 1.3 * posterior.effectiveDraws ** -0.2) / spacing); // in bins
    const heights = masses.map((_, i) => sum(masses.map((mass, j) => mass * Math.exp(-0.5 * ((i - j) / bandwidth) ** 2))));
    const peak = Math.max(...heights);
    return points.map((u, i) => [u, heights[i] / peak]);
  }

  // The controls

  // Return a saved parameter with its draws decoded, and with the ranges of its picture and its sliders.
  function prepared(saved) {
    const draws = Float64Array.from(decodeFloats(saved.values), (value) => value + saved.origin);
    const sd = Math.sqrt(sum(draws.map((u) => (u - saved.origin) ** 2)) / draws.length);
    const inView = [saved.origin - 4 * sd, saved.origin + 4 * sd];
    if (saved.hasNull && Math.abs(saved.origin) < 15 * sd) inView.push(-2.5 * sd, 2.5 * sd);
    const displayScale = SCALES[saved.isRatio ? "log" : saved.scale];
    return {
      ...saved,
      draws,
      sd,
      logPriors: decodeFloats(saved.log_priors),
      displayScale,
      widthIsFactor: displayScale !== SCALES.identity,
      view: [Math.min(...inView), Math.max(...inView)],
      centreRange: [Math.min(...inView, saved.centre), Math.max(...inView, saved.centre)],
      widthRange: [sd / 8, Math.max(saved.width, 20 * sd, Math.abs(saved.origin))],
    };
  }

  function chooseParameter() {
    parameter = prepared(parameters[menu.value]);
    tipping = parameter.hasNull ? tippingPoint() : {};
    labelControls();
    drawFrame();
    setPrior(startingPrior());
  }

  function labelControls() {
    const named = (name) => form.querySelector(`[data-name="${name}"]`);
    const factor = parameter.scale === "logit" ? "this factor, in odds," : "this factor";
    named("centre").textContent = `Centre: ${parameter.measure}`;
    named("width").textContent = `Width (${coverage} within ${parameter.widthIsFactor ? factor : "this much"} of the centre)`;
    named("benefit").hidden = !parameter.hasNull;
    benefit.value = parameter.higherIsBetter ? "1" : "-1";
    tip.hidden = !tipping.width;
  }

  // Return the normal nearest to the fitted prior or, if the draws cannot follow that, a wide one that they can.
  function startingPrior() {
    const fitted = { centre: parameter.centre, width: parameter.width };
    const others = [8, 4, 2, 1].map((sds) => ({ centre: parameter.origin, width: sds * parameter.sd }));
    return [fitted, ...others].find((candidate) => posteriorUnder(candidate).isReliable) ?? fitted;
  }

  // `source` is the control that was moved, which keeps its own value.
  function setPrior(newPrior, source) {
    prior = newPrior;
    updateControls(source);
    const posterior = posteriorUnder(prior);
    drawPriorAndPosterior(posterior);
    report(posterior);
  }

  const toSlider = (value, [low, high]) => (SLIDER_STEPS * (value - low)) / (high - low);
  const fromSlider = (slider, [low, high]) => low + (slider.value / SLIDER_STEPS) * (high - low);
  const logWidthRange = () => parameter.widthRange.map(Math.log);

  function updateControls(source) {
    const halfWidth = z * prior.width;
    // A factor such as 1.00123 has its digits after the 1.
    const typedWidth = parameter.widthIsFactor ? rounded(1 + rounded(Math.expm1(halfWidth), 3), 12) : rounded(halfWidth, 3);
    const settings = [
      [centre, rounded(displayed(prior.centre), digitsFor(prior.centre) + 1)],
      [width, typedWidth],
      [centreSlider, toSlider(prior.centre, parameter.centreRange)],
      [widthSlider, toSlider(Math.log(prior.width), logWidthRange())],
    ];
    for (const [control, value] of settings) {
      if (control !== source) control.value = withoutRoundingError(value);
    }
    for (const control of [centre, width]) control.removeAttribute("aria-invalid");
    centreSlider.setAttribute("aria-valuetext", centre.value);
    widthSlider.setAttribute("aria-valuetext", endsOf(prior).join(" to "));
  }

  function onTyped(field) {
    const value = numberIn(field);
    const typed = { ...prior };
    if (field === centre) typed.centre = parameter.displayScale.toU(value);
    else typed.width = (parameter.widthIsFactor ? Math.log(value) : value) / z;
    if (Number.isFinite(typed.centre) && Number.isFinite(typed.width) && typed.width > 0) setPrior(typed, field);
    else refuse(field);
  }

  function refuse(field) {
    field.setAttribute("aria-invalid", "true");
    drawPriorAndPosterior(null);
    output.replaceChildren();
    if (field === centre) addLine(output, `The centre must be ${parameter.displayScale.values}.`);
    else addLine(output, `The width must be a number above ${parameter.widthIsFactor ? 1 : 0}.`);
  }

  function onInput({ target }) {
    if (target === menu) chooseParameter();
    else if (target === benefit) setPrior(prior);
    else if (target === centreSlider) setPrior({ ...prior, centre: fromSlider(target, parameter.centreRange) }, target);
    else if (target === widthSlider) setPrior({ ...prior, width: Math.exp(fromSlider(target, logWidthRange())) }, target);
    else onTyped(target);
  }

  // Dragging sideways moves the prior's centre, and dragging upward narrows it.
  function startDragging(press) {
    const start = prior;
    const pixels = picture.getBoundingClientRect().width;
    picture.setPointerCapture(press.pointerId);
    picture.onpointermove = ({ clientX, clientY }) => {
      const [left, right] = parameter.view;
      const shift = ((clientX - press.clientX) / pixels) * (right - left);
      const stretch = Math.exp((10 * (clientY - press.clientY)) / pixels);
      setPrior({ centre: start.centre + shift, width: clamp(start.width * stretch, parameter.widthRange) });
    };
  }

  // A browser may restore the menu after the page has loaded, and without an input event.
  function followRestoredMenu() {
    if (parameter.name !== parameters[menu.value].name) chooseParameter();
  }

  picture.addEventListener("pointerdown", startDragging);
  picture.addEventListener("lostpointercapture", () => {
    picture.onpointermove = null;
  });
  tip.addEventListener("click", () => setPrior(sceptic(tipping.width)));
  restart.addEventListener("click", chooseParameter);
  form.addEventListener("input", onInput);
  form.addEventListener("submit", (event) => event.preventDefault());
  window.addEventListener("pageshow", (event) => {
    if (!event.persisted) setTimeout(followRestoredMenu);
  });
  chooseParameter();
})();
