// One parameter's posterior under a normal prior, from a `LivePrior` record. Nothing is fitted again.
//
// `u` is a value on the scale on which the prior is normal: the parameter itself, its log or its logit. A prior is
// { centre, width }, its mean and SD on that scale.
//
// There are two ways, and each is a function from a prior to a posterior. That is either { doubt }, which says why it
// is withheld, or { median, ends, sd, shareBelow(u), density() }. The last gives points [u, height] with a peak of 1.

const normalLogDensity = (u, { centre, width }) => -0.5 * ((u - centre) / width) ** 2;
const greatest = (values) => values.reduce((a, b) => Math.max(a, b));

function evenlySpaced(low, high, steps) {
  return Array.from({ length: steps + 1 }, (_, i) => low + (i * (high - low)) / steps);
}

// Return the position of the stretch between ascending nodes that holds u, or of the nearest stretch.
function stretchOf(nodes, u) {
  let i = 0;
  while (i < nodes.length - 2 && nodes[i + 1] < u) i++;
  return i;
}

// Return the log of an integrated likelihood: between nodes, the quintic with their values and two derivatives, and
// beyond them the tangent.
function logLikelihood({ nodes, values, slopes, curvatures }, u) {
  const last = nodes.length - 1;
  if (u <= nodes[0]) return values[0] + slopes[0] * (u - nodes[0]);
  if (u >= nodes[last]) return values[last] + slopes[last] * (u - nodes[last]);
  const i = stretchOf(nodes, u);
  const fromNode = (node, step) => {
    const t = (u - nodes[node]) / step;
    const ofValue = values[node] * (1 + 3 * t + 6 * t * t);
    return (1 - t) ** 3 * (ofValue + slopes[node] * step * t * (1 + 3 * t) + (curvatures[node] * (step * t) ** 2) / 2);
  };
  const step = nodes[i + 1] - nodes[i];
  return fromNode(i, step) + fromNode(i + 1, -step);
}

// The first way: multiply the integrated likelihood by the prior. The answer stands if it hardly moves under any of
// the other curves that the saved numbers would allow.
function byLikelihood(curve, confidenceLevel, z) {
  const MOST_SHIFT = 0.15; // of the median or an end, in posterior SDs
  const NEGLIGIBLE = 22; // a log density so far below the highest
  const MOST_BEND = 0.002; // of the log density, within one step of the grid
  const MOST_HALVINGS = 40;
  const MOST_POINTS = 4000;
  const { nodes, slopes, errors } = curve;
  const tail = (1 - confidenceLevel) / 2;
  const withinNodes = (u) => clamp(u, [nodes[0], nodes.at(-1)]);
  const best = (u) => logLikelihood(curve, u);
  const levelBeyondNodes = (u) => best(withinNodes(u));
  const noisy = errors.map((atNodes) => (u) => {
    const i = stretchOf(nodes, u);
    const share = (withinNodes(u) - nodes[i]) / (nodes[i + 1] - nodes[i]);
    return best(u) + atNodes[i] + share * (atNodes[i + 1] - atNodes[i]);
  });

  // Return points [u, log density], with each step halved until the log density is nearly straight across it.
  function gridFor(logDensity, { centre, width }) {
    const peaksBeyondNodes = [0, slopes[0], slopes.at(-1)].map((slope) => centre + slope * width ** 2);
    const seeds = [...nodes, ...peaksBeyondNodes.flatMap((u) => evenlySpaced(u - 8 * width, u + 8 * width, 4))];
    let points = [...new Set(seeds)].sort((a, b) => a - b).map((u) => [u, logDensity(u)]);
    for (let halving = 0; halving < MOST_HALVINGS && points.length < MOST_POINTS; halving++) {
      const floor = greatest(points.map(([, height]) => height)) - NEGLIGIBLE;
      const finer = [points[0]];
      for (let i = 1; i < points.length; i++) {
        const [[left, atLeft], [right, atRight]] = [points[i - 1], points[i]];
        const middle = (left + right) / 2;
        const atMiddle = logDensity(middle);
        const bend = Math.abs(atMiddle - (atLeft + atRight) / 2);
        const isRough = bend > MOST_BEND || Math.abs(atRight - atLeft) > 1;
        if (isRough && Math.max(atLeft, atMiddle, atRight) + bend > floor) finer.push([middle, atMiddle]);
        finer.push(points[i]);
      }
      if (finer.length === points.length) return points;
      points = finer;
    }
    return null;
  }

  function massBelow({ left, right, rise, mass }, u) {
    if (u <= left || !mass) return 0;
    return u >= right ? mass : (mass * Math.expm1((rise * (u - left)) / (right - left))) / Math.expm1(rise);
  }

  // Return the posterior under one curve, or null if doubles cannot resolve it. Each step is integrated exactly, as
  // an exponential.
  function integrated(logLikelihoodAt, prior) {
    const points = gridFor((u) => logLikelihoodAt(u) + normalLogDensity(u, prior), prior);
    if (!points) return null;
    const peak = greatest(points.map(([, height]) => height));
    const steps = points.slice(1).map(([right, atRight], i) => {
      const [left, atLeft] = points[i];
      const rise = atRight - atLeft || Number.EPSILON;
      const meanHeight = (Math.exp(Math.max(atLeft, atRight) - peak) * -Math.expm1(-Math.abs(rise))) / Math.abs(rise);
      return { left, right, rise, mass: (right - left) * meanHeight };
    });
    const total = sum(steps.map(({ mass }) => mass));
    const quantile = (share) => {
      let wanted = share * total;
      for (const { left, right, rise, mass } of steps) {
        if (wanted <= mass) return left + ((right - left) * Math.log1p((wanted / mass) * Math.expm1(rise))) / rise;
        wanted -= mass;
      }
      return NaN;
    };
    const [low, median, high] = [tail, 0.5, 1 - tail].map(quantile);
    return {
      median,
      ends: [low, high],
      sd: (high - low) / (2 * z), // of a normal with that interval
      shareBelow: (u) => sum(steps.map((step) => massBelow(step, u))) / total,
      density: () => points.map(([u, height]) => [u, Math.exp(height - peak)]),
    };
  }

  return (prior) => {
    const posterior = integrated(best, prior);
    if (!(posterior?.sd > 0)) return { doubt: "this prior is too extreme to work with" };
    const figures = ({ median, ends }) => [median, ...ends];
    const agrees = (otherCurve) => {
      const other = integrated(otherCurve, prior);
      const isNear = (value, i) => Math.abs(value - figures(posterior)[i]) < MOST_SHIFT * posterior.sd;
      return other && figures(other).every(isNear);
    };
    if (!agrees(levelBeyondNodes)) return { doubt: "this prior takes the posterior beyond the saved likelihood's range" };
    if (!noisy.every(agrees)) return { doubt: "the saved likelihood is not exact enough where this prior takes the posterior" };
    return posterior;
  };
}

// The second way: give each draw the importance weight (new prior) / (fitted prior). The answer stands if that leaves
// enough effective draws. The draws are in ascending order.
function byDraws({ draws, logPriors, efficiency }, confidenceLevel, z) {
  const LEAST_DRAWS = 200;
  const LEAST_DRAWS_IN_A_TAIL = 10; // beyond each end of the interval
  const BINS = 100;
  const tail = (1 - confidenceLevel) / 2;

  // Return Kish's effective sample size, reduced for the chains' autocorrelation.
  const effectiveDraws = (weights) => (efficiency * sum(weights) ** 2) / sum(weights.map((weight) => weight ** 2)) || 0;

  function normalised(logWeights) {
    const largest = greatest(logWeights);
    const weights = logWeights.map((logWeight) => Math.exp(logWeight - largest));
    const total = sum(weights);
    return weights.map((weight) => weight / total);
  }

  function quantilePositions(weights, shares) {
    let total = 0;
    const cumulative = weights.map((weight) => (total += weight));
    return shares.map((share) => Math.max(0, cumulative.findIndex((reached) => reached >= share)));
  }

  function kernelDensity(weights, median, sd) {
    const points = evenlySpaced(median - 6 * sd, median + 6 * sd, BINS);
    const spacing = points[1] - points[0];
    const masses = points.map(() => 0);
    draws.forEach((u, i) => {
      const bin = Math.round((u - points[0]) / spacing);
      if (bin >= 0 && bin < masses.length) masses[bin] += weights[i];
    });
    const bandwidth = (sd * 1.3 * effectiveDraws(weights) ** -0.2) / spacing; // in bins
    const heights = masses.map((_, i) => sum(masses.map((mass, j) => mass * Math.exp(-0.5 * ((i - j) / bandwidth) ** 2))));
    const peak = greatest(heights);
    return points.map((u, i) => [u, heights[i] / peak]);
  }

  return (prior) => {
    const weights = normalised(draws.map((u, i) => normalLogDensity(u, prior) - logPriors[i]));
    const [low, median, high] = quantilePositions(weights, [tail, 0.5, 1 - tail]);
    const inTails = Math.min(effectiveDraws(weights.subarray(0, low + 1)), effectiveDraws(weights.subarray(high)));
    if (effectiveDraws(weights) < LEAST_DRAWS || inTails < LEAST_DRAWS_IN_A_TAIL) {
      return { doubt: "this prior takes the posterior where too few of the saved draws lie" };
    }
    const sd = (draws[high] - draws[low]) / (2 * z);
    return {
      median: draws[median],
      ends: [draws[low], draws[high]],
      sd,
      shareBelow: (u) => sum(weights.filter((_, i) => draws[i] < u)),
      density: () => kernelDensity(weights, draws[median], sd),
    };
  };
}

// Return a way that withholds wherever the prior gives weight to a peak of the likelihood other than the first. Neither
// the curve nor the draws need have seen it.
function keptToFirstPeak(way, peaks) {
  const MOST_WEIGHT = 0.002; // of the other peaks, against the first
  return (prior) => {
    const [first, ...others] = peaks.map(({ place, sd, log_mass }) => {
      const width = Math.hypot(sd, prior.width);
      return log_mass + normalLogDensity(place, { centre: prior.centre, width }) - Math.log(width);
    });
    if (sum(others.map((logWeight) => Math.exp(logWeight - first))) < MOST_WEIGHT) return way(prior);
    return { doubt: "the likelihood has another peak, to which this prior gives weight" };
  };
}

// Return a way whose posteriors are stretched for robust standard errors, as fitting/bayesian/rescaling.py stretches a
// refit's draws. With information h, scores of variance j and a prior of precision π, the factor is √((j + π) / (h + π)).
// The other parameters' priors are part of h and j.
function rescaled(way, [se, robustSe]) {
  return (prior) => {
    const posterior = way(prior);
    if (posterior.doubt) return posterior;
    const { median, ends, sd, shareBelow, density } = posterior;
    const priorOverData = (se / prior.width) ** 2;
    const factor = Math.sqrt(((robustSe / se) ** 2 + priorOverData) / (1 + priorOverData));
    const stretched = (u) => median + factor * (u - median);
    return {
      median,
      ends: ends.map(stretched),
      sd: factor * sd,
      shareBelow: (u) => shareBelow(median + (u - median) / factor),
      density: () => density().map(([u, height]) => [stretched(u), height]),
    };
  };
}
