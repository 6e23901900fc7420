(() => {
  const { level, z, parameters } = JSON.parse(document.getElementById("prior-draws").textContent);
  const form = document.getElementById("prior");
  const { parameter, centre, centreSlider, width, widthSlider, benefit, tip, restart } = form.elements;
  const [picture, output] = [form.querySelector("svg"), form.querySelector("output")];
  const part = (name) => picture.querySelector(`[data-draw="${name}"]`);
  const tail = (1 - level) / 2;
  const levelText = `${+(100 * level).toFixed(4)}%`;

  // Effective draws that an answer needs: in all, and beyond each end of its interval.
  const LEAST = 200;
  const LEAST_IN_A_TAIL = 10;
  const WIDE = 4; // posterior SDs
  const STEPS = 200; // of a slider
  const [LEFT, RIGHT, TOP, BOTTOM] = [10, 350, 8, 170];
  const SCALES = {
    identity: { from: (x) => x, to: (u) => u },
    log: { from: Math.log, to: Math.exp },
    logit: { from: (p) => Math.log(p / (1 - p)), to: (u) => 1 / (1 + Math.exp(-u)) },
  };

  let item; // the chosen parameter, with its draws on the line on which the prior is normal
  let prior;

  const sum = (xs) => xs.reduce((a, b) => a + b, 0);
  const signed = (text) => text.replace("-", "−");
  const shown = (u) => item.shownScale.to(u);
  const digits = (u) => Math.min(9, Math.max(3, Math.ceil(Math.log10(Math.abs(shown(u) / (shown(u + item.sd) - shown(u)))) + 1) || 3));
  const text = (u) => signed(String(+shown(u).toPrecision(digits(u))));
  const range = (own) => `${text(own.centre - z * own.width)} to ${text(own.centre + z * own.width)}`;

  function reweighted(own) {
    const { values, logPriors, efficiency } = item;
    const logs = values.map((u, i) => -0.5 * ((u - own.centre) / own.width) ** 2 - logPriors[i]);
    const top = logs.reduce((a, b) => Math.max(a, b));
    const raw = logs.map((log) => Math.exp(log - top));
    const total = sum(raw);
    const weights = raw.map((weight) => weight / total);
    let below = 0;
    const shares = weights.map((weight) => (below += weight));
    const place = (share) => Math.max(0, shares.findIndex((reached) => reached >= share));
    const worth = (some) => (efficiency * sum(some) ** 2) / sum(some.map((weight) => weight * weight)) || 0;
    const [low, median, high] = [tail, 0.5, 1 - tail].map(place);
    const inTails = Math.min(worth(weights.subarray(0, low + 1)), worth(weights.subarray(high)));
    return {
      weights,
      median: values[median],
      ends: [values[low], values[high]],
      belowZero: sum(weights.filter((_, i) => values[i] < 0)),
      worth: worth(weights),
      isTrusted: worth(weights) >= LEAST && inTails >= LEAST_IN_A_TAIL,
    };
  }

  // The widest prior, centred on no effect, under which the interval holds no effect.
  function tippingPoint() {
    let [clear, last] = [null, null];
    for (let own = item.widths[1]; own > item.sd / 20; own *= 0.85) {
      const found = reweighted({ centre: 0, width: own });
      if (!found.isTrusted && clear) break;
      if (!found.isTrusted) continue;
      const spread = (found.ends[1] - found.ends[0]) / (2 * z);
      if (found.ends[0] > 0 || found.ends[1] < 0) [clear, last] = [own, { ...found, spread }];
      else if (clear) return { width: between(own, clear) };
      else return { isUnclear: own > WIDE * spread };
    }
    return { survives: clear, rough: clear && item.mle && byNormal(clear, last) };
  }

  // For a likelihood that is near a parabola, and only if it foretells what the draws show as far as they go.
  function byNormal(width, found) {
    const [estimate, se] = item.mle;
    const foretold = (estimate * width ** 2) / (width ** 2 + se ** 2);
    const rough = (se * z) / Math.sqrt((estimate / se) ** 2 - z ** 2);
    return Math.abs(found.median - foretold) < 0.25 * found.spread && rough < width ? rough : null;
  }

  function between(unclear, clear) {
    for (let i = 0; i < 12; i++) {
      const middle = Math.sqrt(unclear * clear);
      const { ends } = reweighted({ centre: 0, width: middle });
      if (ends[0] > 0 || ends[1] < 0) clear = middle;
      else unclear = middle;
    }
    return unclear;
  }

  function choose() {
    const chosen = parameters[parameter.value];
    const values = Float64Array.from(unpacked(chosen.values), (value) => value + chosen.origin);
    const sd = Math.sqrt(sum(values.map((u) => (u - chosen.origin) ** 2)) / values.length);
    const marks = [chosen.origin - 4 * sd, chosen.origin + 4 * sd];
    const hasZero = chosen.hasNull && Math.abs(chosen.origin) < 15 * sd;
    item = {
      ...chosen,
      values,
      sd,
      logPriors: unpacked(chosen.log_priors),
      shownScale: SCALES[chosen.isRatio ? "log" : chosen.scale],
      view: [Math.min(...marks, hasZero ? -2.5 * sd : Infinity), Math.max(...marks, hasZero ? 2.5 * sd : -Infinity)],
      widths: [sd / 8, Math.max(chosen.width, 20 * sd, Math.abs(chosen.origin))],
    };
    item.centres = [Math.min(item.view[0], item.centre), Math.max(item.view[1], item.centre)];
    item.isMultiplied = item.shownScale !== SCALES.identity;
    item.tipping = item.hasNull ? tippingPoint() : {};
    form.querySelector('[data-name="centre"]').textContent = `Centre: ${item.measure}`;
    const multiple = item.scale === "logit" ? "factor, in odds," : "factor";
    form.querySelector('[data-name="width"]').textContent = `Width (${levelText} within ${item.isMultiplied ? `this ${multiple}` : "this much"} of the centre)`;
    form.querySelector('[data-name="benefit"]').hidden = !item.hasNull;
    benefit.value = item.higherIsBetter ? "1" : "-1";
    tip.hidden = !item.tipping.width;
    drawFrame();
    const starts = [item, ...[8, 4, 2, 1].map((count) => ({ centre: item.origin, width: count * sd }))];
    const start = starts.find((own) => reweighted(own).isTrusted) ?? item;
    move({ centre: start.centre, width: start.width });
  }

  // `source` is the control that was moved, which keeps its own value.
  function move(own, source) {
    prior = own;
    const reach = z * own.width;
    const share = (value, [low, high]) => (STEPS * (value - low)) / (high - low);
    const settings = [
      [centre, +shown(own.centre).toPrecision(digits(own.centre) + 1)],
      [width, item.isMultiplied ? +(1 + +Math.expm1(reach).toPrecision(3)).toPrecision(12) : +reach.toPrecision(3)],
      [centreSlider, share(own.centre, item.centres)],
      [widthSlider, share(Math.log(own.width), item.widths.map(Math.log))],
    ];
    for (const [control, value] of settings) if (control !== source) control.value = Math.abs(value) < 1e-7 * item.sd ? 0 : value;
    for (const control of [centre, width]) control.removeAttribute("aria-invalid");
    centreSlider.setAttribute("aria-valuetext", centre.value);
    widthSlider.setAttribute("aria-valuetext", range(own));
    const found = reweighted(own);
    draw(found);
    report(found);
  }

  function say(words, values) {
    const line = output.appendChild(document.createElement("span"));
    line.textContent = words;
    if (values) line.dataset.values = values.join(" ");
    return line;
  }

  function report(found) {
    output.replaceChildren();
    say(`The prior puts ${levelText} between ${range(prior).replace(" to ", " and ")}.`).className = "plain";
    if (found.isTrusted) {
      const chance = benefit.value === "1" ? 1 - found.belowZero : found.belowZero;
      const percent = chance < 0.005 ? "under 0.5%" : chance > 0.995 ? "over 99.5%" : `${Math.round(100 * chance)}%`;
      // Only a formula says which parameters are effects.
      const event = item.isFormula ? "of benefit" : `that it is ${benefit.value === "1" ? "above" : "below"} 0 (of benefit, if it is an effect)`;
      say(
        `Posterior: ${text(found.median)} (${levelText} interval ${found.ends.map(text).join(" to ")}).` +
          (item.hasNull ? ` Probability ${event}: ${percent.replace("100%", "99%")}.` : ""),
        [...[found.median, ...found.ends].map(shown), chance],
      );
    } else {
      const family = item.scale === "log" ? "LogNormal" : item.scale === "logit" ? "LogitNormal" : "Normal";
      const mean = Math.abs(prior.centre) < 1e-7 * item.sd ? 0 : prior.centre;
      const written = `${family}(${+mean.toPrecision(4)}, ${+prior.width.toPrecision(3)})`;
      const option = item.isFormula && item.scale !== "logit" ? `--prior '${item.label.replaceAll("'", "'\\''")}=${written}'` : `the prior ${written}`;
      say(`Withheld: this prior takes the posterior where too few of the saved draws lie. For the answer, fit again with ${option}.`);
    }
    if (item.hasNull) say(tippingWords(item.tipping), item.tipping.width && [item.tipping.width]).className = "plain tipping";
  }

  function tippingWords({ width: own, isUnclear, survives, rough }) {
    const sceptic = (spread) => `${levelText} sure that it lies between ${range({ centre: 0, width: spread }).replace(" to ", " and ")}`;
    if (isUnclear) return `There is no tipping point: even under a wide prior, the interval holds ${text(0)}${item.isFormula ? ", which is no effect" : ""}.`;
    if (own) return `Tipping point: the interval reaches ${text(0)} for a sceptic who was ${sceptic(own)}. Anyone more open is convinced.`;
    if (!survives) return "The saved draws cannot show the tipping point.";
    const estimate = rough ? ` By a normal approximation, it goes for one who was ${sceptic(rough)}.` : "";
    return `The result holds for a sceptic who was ${sceptic(survives)}. The saved draws can follow no further.${estimate}`;
  }

  const across = (u) => LEFT + ((RIGHT - LEFT) * (u - item.view[0])) / (item.view[1] - item.view[0]);
  const grid = () => Array.from({ length: 121 }, (_, i) => item.view[0] + (i * (item.view[1] - item.view[0])) / 120);
  const bell = (own) => grid().map((u) => [u, Math.exp(-0.5 * ((u - own.centre) / own.width) ** 2)]);

  function curve(name, points) {
    const seen = points.filter(([u, y]) => u >= item.view[0] && u <= item.view[1] && y !== null);
    const steps = seen.map(([u, y], i) => `${i ? "L" : "M"}${across(u).toFixed(1)} ${(BOTTOM - y * (BOTTOM - TOP)).toFixed(1)}`);
    part(name).setAttribute("d", steps.join(""));
    const key = form.querySelector(`[data-key="${name}"]`);
    if (key) key.hidden = !seen.length;
  }

  function drawFrame() {
    const { profile, tipping, view, sd } = item;
    curve("profile", profile ? profile.x.map((x, i) => [SCALES[item.scale].from(x), profile.y[i]]) : []);
    const sceptic = tipping.width || tipping.rough;
    curve("tipping", sceptic ? bell({ centre: 0, width: sceptic }) : []);
    for (const end of ["x1", "x2"]) part("null").setAttribute(end, item.hasNull ? across(0) : -10);
    part("title").textContent = item.measure.slice(0, 56);
    const ticks = item.hasNull && view[0] < 0 && view[1] > 0 ? [0] : [];
    for (const share of [0.1, 0.3, 0.5, 0.7, 0.9]) {
      const wanted = view[0] + share * (view[1] - view[0]);
      const rounded = [1, 2, 3, 4, 5, 6, 7].map((count) => item.shownScale.from(+shown(wanted).toPrecision(count)));
      const tick = rounded.find((u) => Math.abs(u - wanted) < sd / 2) ?? wanted;
      if (ticks.every((other) => Math.abs(across(other) - across(tick)) > 7 * Math.max(6, text(tick).length))) ticks.push(tick);
    }
    part("ticks").replaceChildren(
      ...ticks.map((tick) => {
        const label = document.createElementNS(picture.namespaceURI, "text");
        label.setAttribute("x", across(tick));
        label.setAttribute("y", BOTTOM + 20);
        label.textContent = text(tick);
        return label;
      }),
    );
  }

  function draw(found) {
    curve("prior", bell(prior));
    curve("interval", found.isTrusted ? found.ends.map((u) => [Math.min(Math.max(u, item.view[0]), item.view[1]), 0]) : []);
    if (!found.isTrusted) return curve("posterior", []);
    const places = grid();
    const step = places[1] - places[0];
    const bins = places.map(() => 0);
    item.values.forEach((u, i) => {
      const bin = Math.round((u - places[0]) / step);
      if (bin in bins) bins[bin] += found.weights[i];
    });
    const smoothing = Math.max(0.6, (((found.ends[1] - found.ends[0]) / (2 * z)) * 1.3 * found.worth ** -0.2) / step);
    const heights = bins.map((_, i) => sum(bins.map((mass, j) => mass * Math.exp(-0.5 * ((i - j) / smoothing) ** 2))));
    const peak = Math.max(...heights);
    curve("posterior", places.map((u, i) => [u, heights[i] / peak]));
  }

  function typed(control) {
    const value = control.value === "" ? NaN : Number(control.value);
    const own = control === centre ? { ...prior, centre: item.shownScale.from(value) } : { ...prior, width: (item.isMultiplied ? Math.log(value) : value) / z };
    if (Number.isFinite(own.centre) && own.width > 0 && Number.isFinite(own.width)) return move(own, control);
    control.setAttribute("aria-invalid", "true");
    draw({ isTrusted: false });
    output.replaceChildren();
    const centres = { identity: "a number", log: "a number above 0", logit: "a number between 0 and 1" }[item.isRatio ? "log" : item.scale];
    say(control === centre ? `The centre must be ${centres}.` : `The width must be a number above ${item.isMultiplied ? 1 : 0}.`);
  }

  function changed({ target }) {
    const along = ([low, high]) => low + (target.value / STEPS) * (high - low);
    if (target === parameter) choose();
    else if (target === benefit) move(prior);
    else if (target === centreSlider) move({ ...prior, centre: along(item.centres) }, target);
    else if (target === widthSlider) move({ ...prior, width: Math.exp(along(item.widths.map(Math.log))) }, target);
    else typed(target);
  }

  // Sideways moves the centre, and upward narrows the prior.
  picture.addEventListener("pointerdown", (start) => {
    const [first, pixels] = [prior, picture.getBoundingClientRect().width];
    picture.setPointerCapture(start.pointerId);
    picture.onpointermove = ({ clientX, clientY }) => {
      const shift = ((clientX - start.clientX) / pixels) * (item.view[1] - item.view[0]);
      const own = first.width * Math.exp((10 * (clientY - start.clientY)) / pixels);
      move({ centre: first.centre + shift, width: Math.min(Math.max(own, item.widths[0]), item.widths[1]) });
    };
  });
  picture.addEventListener("lostpointercapture", () => (picture.onpointermove = null));
  tip.addEventListener("click", () => move({ centre: 0, width: item.tipping.width }));
  restart.addEventListener("click", choose);
  form.addEventListener("input", changed);
  form.addEventListener("submit", (event) => event.preventDefault());
  window.addEventListener("pageshow", (event) => event.persisted || setTimeout(() => item.name === parameters[parameter.value].name || choose()));
  choose();
})();
