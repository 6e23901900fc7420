"""Every solver against every problem that suits it. Each answer is a closed form."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytest
from helpers import logit, mle_of, probit
from pytest import approx
from scipy.special import expit

from workbench.inference.descriptive.binary_scores import EventCounts, logistic_lines
from workbench.inference.irregular.boundary import climb, curvature_of
from workbench.likelihood.term import ROUGH_PRECISION, Point
from workbench.optimize.batched_newton import batched_newton
from workbench.optimize.convergence import Stop
from workbench.optimize.curvature import Curvature
from workbench.optimize.gradient_descent import gradient_descent, steepest_ascent
from workbench.optimize.newton import newton
from workbench.optimize.objectives import Constrained, Linear
from workbench.optimize.quasi_newton import bfgs, chord_method

TWO_GROUPS = np.array([[1.0, 0.0], [1.0, 1.0]])
UNITS = np.array([1e-6, 1e6])
FREE = np.zeros(2, bool)


@pytest.fixture(autouse=True)
def quiet_overflow():
    """As under every public entry point."""
    with np.errstate(all="ignore"):
        yield


@dataclass
class Function:
    derivatives: Callable

    def evaluate(self, x, order):
        value, *higher = self.derivatives(x)
        return Point(x, float(value), *(np.array(part, float) for part in higher[:order]))


@Function
def badly_scaled(x):
    information, gap = np.array([[2, 1], [1, 2]]) / np.outer(UNITS, UNITS), x - UNITS * [3, -2]
    return -gap @ information @ gap / 2, -information @ gap, -information


@Function
def rosenbrock(x):
    a, b = x
    gradient = [2 * (1 - a) + 400 * a * (b - a**2), -200 * (b - a**2)]
    return -((1 - a) ** 2) - 100 * (b - a**2) ** 2, gradient, [[400 * b - 1200 * a**2 - 2, 400 * a], [400 * a, -200]]


@Function
def two_peaks(x):
    a, b = x
    return -((a**2 - 1) ** 2) - b**2, [4 * a * (1 - a**2), -2 * b], [[4 - 12 * a**2, 0], [0, -2]]


@Function
def poisson_counts(x):
    counts, mean = np.array([4, 10]), np.exp(eta := TWO_GROUPS @ x)
    return counts @ eta - mean.sum(), (counts - mean) @ TWO_GROUPS, -TWO_GROUPS.T * mean @ TWO_GROUPS


@Function
def logit_of_ten(x):
    events, p = np.array([3, 8]), expit(eta := TWO_GROUPS @ x)
    hessian = -TWO_GROUPS.T * (10 * p * (1 - p)) @ TWO_GROUPS
    return events @ eta - 10 * np.logaddexp(0, eta).sum(), (events - 10 * p) @ TWO_GROUPS, hessian


@Function
def no_extra_variance(x):
    """y = 1.5 and 2.5 from N(mean, 1 + τ), in the mean and log τ. They vary by less than 1, so τ is 0."""
    gap, extra = 2 - x[0], np.exp(x[1])
    v, squares = 1 + extra, gap**2 + 0.25
    slope, cross = extra * (squares / v**2 - 1 / v), -2 * gap * extra / v**2
    bend = slope + extra**2 * (1 / v**2 - 2 * squares / v**3)
    return -np.log(v) - squares / v, [2 * gap / v, slope], [[-2 / v, cross], [cross, bend]]


@Function
def only_the_sum(x):
    gap = 3 - x.sum()
    return -(gap**2) / 2, [gap, gap], -np.ones((2, 2))


@Function
def squared_radius(x):
    return x @ x, 2 * x, 2 * np.eye(2)


def held(objective, quantity, at):
    return Constrained(objective, quantity, quantity.evaluate(np.array(at), 1), pivot=1)


ON_LINE = held(poisson_counts, Linear(np.array([0.0, 1.0])), [0.0, np.log(6)])
ON_CIRCLE = held(Linear(np.array([3.0, 4.0])), squared_radius, [0.0, 1.0])


def by_newton(problem):
    ascent = newton(problem.objective, problem.x, problem.bounded)
    assert ascent.stop is (Stop.CURVATURE_CHANGING if problem.has_boundary else Stop.CONVERGED)
    return ascent.point.x


def by_climb(problem):
    optimum = climb(problem.objective, problem.x, problem.bounded)
    assert optimum.converged
    assert [boundary.axis for boundary in optimum.boundaries] == ([1] if problem.has_boundary else [])
    return optimum.x


def by_descent(problem):
    return gradient_descent(problem.objective, problem.x)[-1].x


def by_chord(problem):
    factor = Curvature.at(problem.objective.evaluate(problem.x, 2)).covariance_factor
    ascent = chord_method(
        lambda x: problem.objective.evaluate(x, 1).gradient, problem.x, factor, tolerance=1e-16, steps=99
    )
    assert ascent.stop is Stop.CONVERGED
    return ascent.point.x


def by_bfgs(problem):
    first = problem.objective.evaluate(problem.x, 2)
    ascent = bfgs(problem.objective, first, Curvature.at(first).covariance, problem.bounded, 1e-13)
    assert ascent.stop is Stop.CONVERGED
    return ascent.point.x


def in_batch(objectives, starts):
    def derivatives(problems, x):
        points = [objectives[i].evaluate(at, 2) for i, at in zip(np.arange(len(starts))[problems], x, strict=True)]
        _, value, gradient, hessian, _ = map(np.array, zip(*points, strict=True))
        return value, gradient, -hessian

    def standard_errors(step, information):
        return np.sqrt(np.abs(np.einsum("ni,nij,nj->n", step, information, step)))

    return batched_newton(derivatives, np.array(starts), standard_errors, tolerance=1e-7, steps=30)


def by_batch(problem):
    x, _, _, converged = in_batch([problem.objective], [problem.x])
    assert converged.all()
    return x[0]


SOLVERS = (by_newton, by_climb, by_descent, by_chord, by_bfgs, by_batch)


@dataclass
class Problem:
    objective: object
    start: tuple
    answer: object
    value: float
    identified: Callable = np.asarray  # the function of x that the answer gives
    unsuited: tuple = ()
    has_boundary: bool = False

    @property
    def x(self):
        return np.array(self.start, float)

    @property
    def bounded(self):
        return np.array([False, self.has_boundary])


PROBLEMS = {
    "badly scaled": Problem(badly_scaled, (0, 0), [3, -2], 0, lambda x: x / UNITS, (by_descent,)),
    "Rosenbrock": Problem(rosenbrock, (-1.2, 1), [1, 1], 0, unsuited=(by_descent, by_chord, by_bfgs)),
    "saddle start": Problem(two_peaks, (0, 0), [1, 0], 0, np.abs, SOLVERS[2:]),
    "Poisson": Problem(poisson_counts, (1.5, 1), np.log([4, 10 / 4]), 4 * np.log(4) + 10 * np.log(10) - 14),
    "logit": Problem(logit_of_ten, (0, 0), np.log([3 / 7, 4 * 7 / 3]), np.log([0.3, 0.7, 0.8, 0.2]) @ [3, 7, 8, 2]),
    "boundary": Problem(
        no_extra_variance, (1, 0), [2, 0], -0.25, lambda x: [x[0], np.exp(x[1])], SOLVERS[2:], has_boundary=True
    ),
    "flat direction": Problem(only_the_sum, (5, 1), 3, 0, np.sum),
    # A rate ratio of 6 shares the 14 counts as 2 and 12.
    "on a line": Problem(ON_LINE, (1, 0), np.log([2, 6]), 4 * np.log(2) + 10 * np.log(12) - 14, ON_LINE.project),
    # Lagrange: (3, 4) = 2λx, and |x| = 1.
    "on a circle": Problem(ON_CIRCLE, (0.5, 0.85), [0.6, 0.8], 5, ON_CIRCLE.project),
}


@pytest.mark.parametrize(
    ("solve", "problem"),
    [
        pytest.param(solve, problem, id=f"{name}, {solve.__name__}")
        for name, problem in PROBLEMS.items()
        for solve in SOLVERS
        if solve not in problem.unsuited
    ],
)
def test_a_solver_finds_the_known_maximum(solve, problem):
    x = solve(problem)
    assert problem.identified(x) == approx(problem.answer, abs=1e-5 if solve is by_descent else 1e-7)
    assert problem.objective.evaluate(x, 0).value == approx(problem.value, abs=1e-9)


def test_a_flat_direction_is_found_and_has_no_variance():
    factor, null_space, _ = curvature_of(climb(only_the_sum, np.array([5.0, 1.0]), FREE))
    assert null_space / null_space[0] == approx(np.array([[1], [-1]]))
    assert (factor @ factor.T).sum() == approx(1)


@Function
def wrong_gradient(x):
    return -x @ x / 2, x, -np.eye(2)


@Function
def unbounded(x):
    return np.log(x).sum(), 1 / x, -np.diag(x**-2)


@Function
def wrong_hessian(x):
    return -x @ x / 2, -x, np.eye(2)


class Imprecise:
    def evaluate(self, x, order):
        return poisson_counts.evaluate(x, order)._replace(precision=ROUGH_PRECISION)


@pytest.mark.parametrize(
    ("objective", "start", "stop", "is_stationary"),
    [
        (poisson_counts, (1e3, 0), Stop.NOT_FINITE, False),
        (wrong_gradient, (1, 1), Stop.NO_PROGRESS, False),
        (unbounded, (1, 1), Stop.ITERATION_LIMIT, False),
        (Imprecise(), (1.5, 1), Stop.IMPRECISE, False),
        (wrong_hessian, (1, 1), Stop.SADDLE, True),
    ],
)
def test_newton_says_why_it_failed(objective, start, stop, is_stationary):
    ascent = newton(objective, np.array(start, float), FREE)
    assert (ascent.stop, ascent.stop.is_stationary) == (stop, is_stationary)
    assert climb(objective, np.array(start, float), FREE).stop is stop


def test_an_impatient_search_stops_on_its_way_to_a_boundary():
    problem = PROBLEMS["boundary"]
    assert newton(problem.objective, problem.x, problem.bounded, patient=False).stop is Stop.HEADING_FOR_BOUNDARY


def test_the_methods_without_a_hessian_say_why_they_failed():
    start = np.ones(2)
    assert steepest_ascent(wrong_gradient, start).stop is Stop.NO_PROGRESS
    assert bfgs(wrong_gradient, wrong_gradient.evaluate(start, 1), np.eye(2), FREE, 1e-9).stop is Stop.NO_PROGRESS
    assert chord_method(lambda x: None, start, np.eye(2), tolerance=1e-9, steps=9).stop is Stop.NOT_FINITE
    assert chord_method(lambda x: start, start, np.eye(2), tolerance=1e-9, steps=9).stop is Stop.ITERATION_LIMIT


def test_the_chord_method_takes_back_a_step_that_made_matters_worse():
    # With a variance four times too large, the first step goes from 1 to −3.
    ascent = chord_method(lambda x: -x, np.ones(1), np.array([[2.0]]), tolerance=1e-9, steps=9, contraction=1.0)
    assert (list(ascent.point.x), ascent.stop) == ([1], Stop.NO_PROGRESS)


def test_a_problem_without_an_answer_does_not_spoil_its_batch():
    objectives = [logit_of_ten, poisson_counts, Linear(np.ones(2))]
    x, _, information, converged = in_batch(objectives, [[0.0, 0.0], [1e3, 0.0], [0.0, np.nan]])
    assert list(converged) == [True, False, False]
    assert x[0] == approx(PROBLEMS["logit"].answer)
    assert np.linalg.inv(information[0])[1, 1] == approx(1 / 3 + 1 / 7 + 1 / 8 + 1 / 2)  # Woolf's variance


def test_a_logistic_line_joins_two_groups_log_odds_unless_x_is_constant_or_separates():
    events = np.array([[3, 8], [3, 8], [0, 10]])
    lines = logistic_lines(np.array([[0.0, 1.0], [1.0, 1.0], [0.0, 1.0]]), EventCounts(events, 10 - events))
    assert lines[0] == approx(PROBLEMS["logit"].answer)
    assert np.isnan(lines[1:]).all()


def test_a_logistic_line_of_unit_slope_matches_the_total_of_events():
    # Half the trials are events, so two groups of one size end with opposite log odds.
    x, tally = np.array([[1.0, 4.0], [-30.0, -30.0], [-1.0, 1.0]]), EventCounts(np.array([3, 7]), np.array([7, 3]))
    assert logistic_lines(x, tally, unit_slope=True) == approx(np.array([[-2.5, 1], [30, 1], [0, 1]]), abs=1e-7)
    assert np.isnan(logistic_lines(x, EventCounts(np.zeros(2), np.ones(2)), unit_slope=True)).all()


GROUP, Y = np.repeat([0, 0, 1], [7, 3, 6]), np.repeat([0, 1, 1], [7, 3, 6])


@pytest.mark.parametrize(
    ("likelihood", "offset"),
    [
        (lambda a, b: logit(a + b * GROUP + 0.5, Y), 0.5),
        (lambda a, b: pm.Binomial("y", [10, 6, 0], logit_p=a + b * np.arange(3), observed=[3, 6, 0]), 0),
        (lambda a, b: pm.Bernoulli("y", pm.math.exp(a + b * GROUP) / (1 + pm.math.exp(a + b * GROUP)), observed=Y), 0),
        (lambda a, b: logit(pm.math.where(GROUP, a + b, a), Y), 0),
    ],
    ids=["offset", "binomial with an empty row", "odds written twice", "a predictor for each group"],
)
def test_firths_estimate_adds_a_half_to_each_cell(likelihood, offset):
    found = mle_of(lambda: likelihood(pm.Normal("a"), pm.Normal("b")), profile=False).firth
    assert [found[name].estimate for name in "ab"] == approx([np.log(3.5 / 7.5) - offset, np.log(13 * 7.5 / 3.5)])
    assert found["a"].se == approx((10 * 3.5 / 11 * 7.5 / 11) ** -0.5)


def test_firths_estimate_is_withheld_where_the_link_is_not_canonical():
    mle = mle_of(lambda: probit(pm.Normal("a") + pm.Normal("b") * GROUP, Y), profile=False)
    assert (mle.status, mle.firth) == ("separated", None)
