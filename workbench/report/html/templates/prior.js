// "Try another prior": the figure, the controls and the words for a normal prior that the reader moves. Its data come
// from prior_slider.py, and posterior.js does the arithmetic and says what `u` and a prior are.
(() => {
  const { level: confidenceLevel, z, parameters } = JSON.parse(document.getElementById("prior-draws").textContent);
  const form = document.getElementById("prior");
  const { parameter: menu, centre, centreSlider, width, widthSlider, tip, restart } = form.elements;
  const picture = form.querySelector("svg");
  const output = form.querySelector("output");
  const coverage = coverageText(confidenceLevel);

  const WIDE_PRIOR = 4; // in posterior SDs
  const SLIDER_STEPS = 200;
  const GRID_STEPS = 120;
  const LEAST_SWIPE = 10; // pixels that a finger moves sideways before it drags the prior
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
  let view; // the ends of the picture's axis

  const rounded = (value, digits) => Number(value.toPrecision(digits));
  const sceptic = (priorWidth) => ({ centre: 0, width: priorWidth });

  // Return the posterior by the first way that can vouch for it, or else the first way's doubt.
  function posteriorUnder(tried) {
    let withheld;
    for (const way of parameter.ways) {
      const posterior = way(tried);
      if (!posterior.doubt) return posterior;
      withheld ??= posterior;
    }
    return withheld;
  }

  // The tipping point

  const excludesZero = ({ ends: [low, high] }) => low > 0 || high < 0;

  // Search from wide to narrow for the widest prior, centred on no effect, under which the interval holds no effect.
  // The result has one of these, or none if no posterior on the way could be vouched for:
  //   width            the width of that prior
  //   isNeverClear     true if even a wide prior's interval holds no effect
  //   clearDownTo      the narrowest width that can be followed, at which the interval still excludes no effect
  function tippingPoint() {
    const [, widest] = parameter.widthRange;
    let lastClear = null;
    for (let trial = widest; trial > parameter.sd / 1e4; trial *= 0.8) {
      const posterior = posteriorUnder(sceptic(trial));
      if (posterior.doubt) continue;
      if (excludesZero(posterior)) lastClear = trial;
      else if (lastClear) return bisected(trial, lastClear);
      else return { isNeverClear: trial > WIDE_PRIOR * posterior.sd };
    }
    return { clearDownTo: lastClear };
  }

  function bisected(unclear, clear) {
    while (clear / unclear > 1.0001) {
      const middle = Math.sqrt(unclear * clear);
      const posterior = posteriorUnder(sceptic(middle));
      if (posterior.doubt) return { clearDownTo: clear };
      if (excludesZero(posterior)) clear = middle;
      else unclear = middle;
    }
    return { width: unclear };
  }

  // Words

  const displayed = (u) => parameter.displayScale.fromU(u);
  const withoutRoundingError = (value) => (Math.abs(value) < 1e-7 * parameter.sd ? 0 : value);

  // Return enough significant digits to show a change of one SD.
  function digitsFor(u, sd) {
    const inSds = Math.abs(displayed(u) / (displayed(u + sd) - displayed(u)));
    return clamp(Math.ceil(Math.log10(inSds) + 1) || 3, [3, 9]);
  }

  const valueText = (u, sd = parameter.sd) => String(rounded(displayed(u), digitsFor(u, sd))).replace("-", "−");
  const endsOf = ({ centre: mean, width: sd }) => [-z, z].map((sds) => valueText(mean + sds * sd, sd));

  function percent(probability) {
    if (probability < 0.005) return "under 0.5%";
    if (probability > 0.995) return "over 99.5%";
    return `${Math.min(Math.round(100 * probability), 99)}%`;
  }

  function report(posterior) {
    output.replaceChildren();
    addLine(output, `The prior puts ${coverage} between ${endsOf(prior).join(" and ")}.`).className = "plain";
    if (posterior.doubt) addLine(output, `Withheld: ${posterior.doubt}. A refit gives the answer.`);
    else reportPosterior(posterior);
    if (parameter.hasNull) {
      addLine(output, tippingText(), tipping.width ? [tipping.width] : null).className = "plain tipping";
    }
    reportRefit();
  }

  // Without --better, the probability is that of the side on which the run's own posterior lies.
  function reportPosterior({ median, ends, sd, shareBelow }) {
    const isAbove = (parameter.benefit || parameter.origin) > 0;
    const chance = isAbove ? 1 - shareBelow(0) : shareBelow(0);
    const [middle, low, high] = [median, ...ends].map((u) => valueText(Math.abs(u) < sd / 1000 ? 0 : u, sd));
    const title = parameter.standard_errors ? "Posterior, rescaled for robust standard errors" : "Posterior";
    let text = `${title}: ${middle} (${coverage} credible interval ${low} to ${high}).`;
    if (parameter.hasNull) {
      const side = `${isAbove ? "above" : "below"} ${valueText(0)}`;
      text += ` Probability ${parameter.benefit ? `of benefit (a value ${side})` : `that it is ${side}`}: ${percent(chance)}.`;
    }
    addLine(output, text, [...[median, ...ends].map(displayed), chance]);
  }

  function reportRefit() {
    const { label, scale, isFormula, firstStep } = parameter;
    const { family } = SCALES[scale];
    const sd = rounded(prior.width, 4);
    const decimals = clamp(3 - Math.floor(Math.log10(sd)), [0, 100]);
    const mean = Number((parameter.is_reversed ? -prior.centre : prior.centre).toFixed(decimals));
    // PyMC gives its LogitNormal no transform.
    const transform = scale === "logit" ? ", default_transform=pm.distributions.transforms.logodds" : "";
    let words;
    let code;
    if (isFormula) {
      words = `To refit with this prior, ${firstStep ? `${firstStep}, and ` : ""}add`;
      if (parameter.is_reversed) words += " this option, whose coefficient makes the opposite comparison:";
      code = `--prior ${quotedForShell(`${label}=${family}(${mean}, ${sd})`)}`;
    } else if (label.endsWith("]")) {
      words = `To refit with this prior, keep the priors of the array's other elements, and give ${label}`;
      code = `pm.${family}.dist(mu=${mean}, sigma=${sd})`;
    } else {
      words = "To refit with this prior, declare it in the model as";
      code = `pm.${family}(${JSON.stringify(label)}, mu=${mean}, sigma=${sd}${transform})`;
    }
    const line = addLine(output, `${words} `);
    line.className = "plain refit";
    line.appendChild(document.createElement("code")).textContent = code;
  }

  // Double quotes serve in every shell, that of Windows too, unless the text has a character that is special in them.
  const quotedForShell = (text) => (/["$`\\!]/.test(text) ? `'${text.replaceAll("'", "'\\''")}'` : `"${text}"`);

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
    if (!tipping.clearDownTo) return "Only refits can show the tipping point.";
    return `The result holds for a sceptic who was ${belief(tipping.clearDownTo)}. Only refits can follow it further.`;
  }

  // The picture

  const pictured = (name) => picture.querySelector(`[data-draw="${name}"]`);

  function xOf(u) {
    const [left, right] = view;
    return PLOT.left + ((PLOT.right - PLOT.left) * (u - left)) / (right - left);
  }

  // Return points across the picture, with more of them where a narrow curve lies.
  function gridAround(middle, sd) {
    const points = [...evenlySpaced(...view, GRID_STEPS), ...evenlySpaced(middle - 4 * sd, middle + 4 * sd, GRID_STEPS / 2)];
    return points.sort((a, b) => a - b);
  }

  const normalCurve = (normal) => gridAround(normal.centre, normal.width).map((u) => [u, Math.exp(normalLogDensity(u, normal))]);

  // Return the integrated likelihood, relative to its highest point in the picture, or else the profile likelihood.
  function likelihoodCurve() {
    const { likelihood, profile, scale, origin, sd } = parameter;
    if (!likelihood) {
      const sign = parameter.is_reversed ? -1 : 1;
      return profile ? profile.x.map((x, i) => [sign * SCALES[scale].toU(x), profile.y[i]]) : [];
    }
    const known = [Math.max(view[0], likelihood.nodes[0]), Math.min(view[1], likelihood.nodes.at(-1))];
    const points = gridAround(origin, sd).filter((u) => u === clamp(u, known));
    const logs = points.map((u) => logLikelihood(likelihood, u));
    const peak = Math.max(...logs);
    return points.map((u, i) => [u, Math.exp(logs[i] - peak)]);
  }

  // Draw a curve through points [u, height], with heights from 0 to 1. With no points, hide it and its key.
  function drawCurve(name, points) {
    const [left, right] = view;
    const visible = points.filter(([u, height]) => u >= left && u <= right && height !== null);
    const steps = visible.map(([u, height], i) => {
      const y = PLOT.bottom - height * (PLOT.bottom - PLOT.top);
      return `${i ? "L" : "M"}${xOf(u).toFixed(1)} ${y.toFixed(1)}`;
    });
    pictured(name).setAttribute("d", steps.join(""));
    const key = form.querySelector(`[data-key="${name}"]`);
    if (key) key.hidden = !visible.length;
  }

  // Draw what depends only on the view.
  function drawFrame() {
    const { hasNull, measure } = parameter;
    drawCurve("likelihood", likelihoodCurve());
    drawCurve("tipping", tipping.width ? normalCurve(sceptic(tipping.width)) : []);
    const outOfSight = -10;
    for (const end of ["x1", "x2"]) pictured("null").setAttribute(end, hasNull ? xOf(0) : outOfSight);
    pictured("title").textContent = measure.slice(0, 56);
    pictured("ticks").replaceChildren(...ticks().map(tickLabel));
  }

  // Return the value of no effect, and round values spread along the axis wherever their labels have room.
  function ticks() {
    const [left, right] = view;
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
      if (Math.abs(candidate - u) < (view[1] - view[0]) / 16) return candidate;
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

  // The axis stays as it is, unless the posterior would leave it.
  function draw(posterior) {
    const { ends, sd, density } = posterior ?? {};
    const [left, right] = parameter.view;
    view = ends ? [Math.min(left, ends[0] - sd), Math.max(right, ends[1] + sd)] : [left, right];
    drawFrame();
    drawCurve("prior", normalCurve(prior));
    drawCurve("interval", ends ? ends.map((u) => [u, 0]) : []);
    drawCurve("posterior", ends ? density() : []);
  }

  // The controls

  // Return a saved parameter with its ways to a posterior, and with the ranges of its picture and its sliders.
  function prepared(saved) {
    const draws = Float64Array.from(decodeFloats(saved.values), (value) => value + saved.origin);
    const sd = saved.sd ?? Math.sqrt(sum(draws.map((u) => (u - saved.origin) ** 2)) / draws.length);
    const ways = [];
    if (saved.likelihood) ways.push(byLikelihood(saved.likelihood, confidenceLevel, z));
    if (draws.length) {
      ways.push(byDraws({ draws, logPriors: decodeFloats(saved.log_priors), efficiency: saved.efficiency }, confidenceLevel, z));
    }
    const errors = saved.standard_errors;
    const reach = 4 * sd * Math.max(1, errors ? errors[1] / errors[0] : 1);
    const inView = [saved.origin - reach, saved.origin + reach];
    if (saved.hasNull && Math.abs(saved.origin) < (saved.likelihood ? 60 : 15) * sd) inView.push(-2.5 * sd, 2.5 * sd);
    const displayScale = SCALES[saved.isRatio ? "log" : saved.scale];
    return {
      ...saved,
      ways: ways.map((way) => keptToFirstPeak(errors ? rescaled(way, errors) : way, saved.peaks)),
      sd,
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
    if (tipping.width) parameter.widthRange[0] = Math.min(parameter.widthRange[0], tipping.width / 2);
    labelControls();
    setPrior(startingPrior());
  }

  function labelControls() {
    const named = (name) => form.querySelector(`[data-name="${name}"]`);
    const factor = parameter.scale === "logit" ? "this factor, in odds," : "this factor";
    named("centre").textContent = `Centre: ${parameter.measure}`;
    named("width").textContent = `Width (${coverage} within ${parameter.widthIsFactor ? factor : "this much"} of the centre)`;
    tip.hidden = !tipping.width;
  }

  // Return the normal nearest to the fitted prior or, if that is withheld, a wide one that is not.
  function startingPrior() {
    const fitted = { centre: parameter.centre, width: parameter.width };
    const others = [8, 4, 2, 1].map((sds) => ({ centre: parameter.origin, width: sds * parameter.sd }));
    return [fitted, ...others].find((candidate) => !posteriorUnder(candidate).doubt) ?? fitted;
  }

  // `source` is the control that was moved, which keeps its own value.
  function setPrior(newPrior, source) {
    prior = newPrior;
    updateControls(source);
    const posterior = posteriorUnder(prior);
    draw(posterior);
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
      [centre, withoutRoundingError(rounded(displayed(prior.centre), digitsFor(prior.centre, Math.min(prior.width, parameter.sd)) + 1))],
      [width, typedWidth],
      [centreSlider, toSlider(prior.centre, parameter.centreRange)],
      [widthSlider, toSlider(Math.log(prior.width), logWidthRange())],
    ];
    for (const [control, value] of settings) {
      if (control !== source) control.value = value;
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
    draw(null);
    output.replaceChildren();
    if (field === centre) addLine(output, `The centre must be ${parameter.displayScale.values}.`);
    else addLine(output, `The width must be a number above ${parameter.widthIsFactor ? 1 : 0}.`);
  }

  function onInput({ target }) {
    if (target === menu) chooseParameter();
    else if (target === centreSlider) setPrior({ ...prior, centre: fromSlider(target, parameter.centreRange) }, target);
    else if (target === widthSlider) setPrior({ ...prior, width: Math.exp(fromSlider(target, logWidthRange())) }, target);
    else onTyped(target);
  }

  // Dragging sideways moves the prior's centre, and dragging upward narrows it. A finger that moves up or down is
  // scrolling the page, so it drags only sideways, and the prior is put back if the browser then takes it for a scroll.
  function startDragging(press) {
    if (press.button !== 0 || !press.isPrimary) return;
    const start = prior;
    const [left, right] = view;
    const pixels = picture.getBoundingClientRect().width;
    const isMouse = press.pointerType === "mouse";
    let isDragging = isMouse;
    picture.setPointerCapture(press.pointerId);
    picture.onpointermove = ({ clientX, clientY }) => {
      const [across, down] = [clientX - press.clientX, clientY - press.clientY];
      isDragging ||= Math.abs(across) > Math.max(LEAST_SWIPE, 2 * Math.abs(down));
      if (!isDragging) return;
      const stretched = clamp(start.width * Math.exp((10 * down) / pixels), parameter.widthRange);
      setPrior({ centre: start.centre + (across / pixels) * (right - left), width: isMouse ? stretched : start.width });
    };
    picture.onpointercancel = () => {
      if (isDragging) setPrior(start);
    };
  }

  // A browser may restore the menu after the page has loaded, and without an input event.
  function followRestoredMenu() {
    if (parameter.name !== parameters[menu.value].name) chooseParameter();
  }

  // An arrow moves the prior by a small share of its own width, which can take it to no impossible value.
  onArrowKeys(centre, (sign) => setPrior({ ...prior, centre: prior.centre + (sign * Math.min(prior.width, parameter.sd)) / 4 }));
  onArrowKeys(width, (sign) => setPrior({ ...prior, width: prior.width * 1.1 ** sign }));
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
