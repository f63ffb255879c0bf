"""Fit any network's cost with any optimiser: choose coordinates, minimise, convert back.

The penalty and the results are in the user's units, so the coordinates change only the path.
"""

import warnings
from collections.abc import Callable
from typing import NamedTuple, NoReturn

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastmanifold.learning.activations import IDENTITY, RELU
from fastmanifold.learning.adam import adam
from fastmanifold.learning.descent import descend, ladder, rung_below
from fastmanifold.learning.least_squares import as_quadratic, compress, solve
from fastmanifold.learning.line_search import minimise
from fastmanifold.learning.objectives import (
    DIVERGED,
    STALLED,
    UNFINISHED,
    Objective,
    Outcome,
    Penalty,
    Stopping,
    SummedCost,
    steepness,
)
from fastmanifold.learning.passes import Loss, Network
from fastmanifold.learning.samples import Samples
from fastmanifold.learning.scaling import (
    Columns,
    Scaling,
    bulk_ranges,
    describe_features,
    describe_targets,
    named_scaling,
    reciprocal,
)
from fastmanifold.learning.whitening import Whitened, is_worth_whitening, whitening_matrix
from fastmanifold.runtime.progress import stage
from fastmanifold.validation import Seed, random_generator

SOLVERS = ("lbfgs", "bfgs", "cg", "gd", "adam")

# A fitted classifier's loss curves about this much in its scores; squared error curves by 1.
_CLASSIFIER_CURVATURE = 0.03
# A network's input is scaled by no less than this share of its range, so that a feature which is
# nearly always zero does not dwarf the rest when it is not.
_RANGE_SHARE = 0.125
# Whitening a network's input fully would magnify noise, which the network would then learn.
_NETWORK_DAMPING = 1.0
# A column whose bulk spans less than this share of its deviation is ruled by outliers.
_NARROW_BULK = 0.01
# Compressing the rows costs about one gradient for every this many features.
_FEATURES_PER_GRADIENT = 25
# The relative error of a computed cost.
_ROUNDING, _FLOAT32_ROUNDING = 1e-14, 2e-7
# A float32 gradient is not accurate enough to meet a smaller tol.
_FLOAT32_TOL = 1e-6
# Whitening must not magnify the rounding of a column that has a large offset.
_OFFSET_DAMPING = 2e-14
# Adam at a higher rate may stay finite, but does not learn.
_HIGHEST_ADAM_ADVICE = 0.1
# Adam's noise keeps it from tol; past this gradient it is not near a convex optimum at all.
_ADAM_STEEPNESS = 1e-2


class Settings(NamedTuple):
    """How to fit. `penalty` is λ, and a `rate` of None is automatic."""

    solver: str
    penalty: float
    has_intercept: bool
    scaling: str | None
    rate: float | None
    max_iter: int
    tol: float
    batch_size: int
    random_state: Seed


def penalty_on(loss: Loss, strength: float, has_intercept: bool) -> Penalty:
    """½ strength ‖non-bias weights in the user's units‖², in the loss's own units."""
    network = loss.network
    strengths = np.zeros(network.n_parameters)
    if strength:
        layers = network.layers(strengths)
        for layer in layers:
            layer[:, 1:] = strength * (1 if layer is layers[-1] else loss.targets.gain[0] ** 2)
        layers[0][:, 1:] *= loss.features.gain**2
    n_frozen = 0 if has_intercept else network.widths[1]
    return Penalty(strengths, np.arange(n_frozen) * (network.widths[0] + 1))


def random_parameters(network: Network, generator: np.random.Generator) -> np.ndarray:
    """Uniform in ±√(6 / (inputs + units)), which keeps signals at their size (Glorot 2010)."""
    parameters = generator.uniform(-1, 1, network.n_parameters)
    for layer in network.layers(parameters):
        layer *= np.sqrt(6 / (sum(layer.shape) - 1))
    return parameters


def train(
    samples: Samples, network: Network, settings: Settings, start: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The unrolled parameters and the cost after each step, from `start` if one is given."""
    with stage("statistics"):
        fit = _Fit(samples, network, settings)
    # Trial steps may overflow, and are then refused.
    with stage(settings.solver), np.errstate(over="ignore", invalid="ignore"):
        return fit.solve() if settings.solver == "normal" else fit.iterate(start)


class _Fit:
    """One problem, and what is known of its columns."""

    def __init__(self, samples: Samples, network: Network, settings: Settings) -> None:
        self.samples, self.network, self.settings = samples, network, settings
        self.is_convex, self.is_regression = len(network.widths) == 2, network.output == IDENTITY
        self.strength = settings.penalty / samples.total_weight
        self.features = describe_features(samples)
        self.targets = describe_targets(samples) if self.is_regression else self.features
        if self.is_regression:
            self.targets.check_squares("y")

    def solve(self) -> tuple[np.ndarray, np.ndarray]:
        problem = compress(self.samples, self.features, self.targets, self.settings.has_intercept)
        layer, cost = solve(problem, self.strength)
        return layer.ravel(), np.array([cost])

    def iterate(self, start: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        settings, network = self.settings, self.network
        loss, stopping, stiffness = self._coordinates()
        objective = self._objective(loss)
        if isinstance(objective, SummedCost):
            stopping = self._allow_for_outliers(self._allow_for_rounding(stopping, loss.features))
        if start is not None:
            start = _from_user_units(loss, start)
        elif self.is_convex:
            start = np.zeros(network.n_parameters)
        else:
            start = random_parameters(network, random_generator(settings.random_state))
            start *= self._pace()
        is_automatic = settings.scaling == "auto" and settings.solver != "adam"
        if is_automatic and is_worth_whitening(self.samples):
            with stage("whitening"):
                whitened = self._whiten(objective, start, loss.features, stiffness)
            outcome = self._optimise(whitened, np.zeros(len(start)), stopping)
            parameters = whitened.parameters(outcome.parameters)
        else:
            outcome = self._optimise(objective, start, stopping)
            parameters = outcome.parameters
        return _to_user_units(loss, parameters), outcome.curve / loss.targets.gain[0] ** 2

    def _coordinates(self) -> tuple[Loss, Stopping, float]:
        """The scaled loss, its convergence test, and the penalty as a variance of the features."""
        network, settings, features = self.network, self.settings, self.features
        is_centred, (d, units) = settings.has_intercept, network.widths[:2].tolist()
        targets, cost_scale = self._target_units()
        stiffness = self.strength / (1.0 if self.is_regression else _CLASSIFIER_CURVATURE)
        centre, sizes = features.centre(is_centred), features.spread(is_centred)
        is_varied = sizes > 0
        if not self.is_convex:
            stiffness *= targets.gain[0] ** 2
            sizes = np.maximum(sizes, _RANGE_SHARE * (features.high - features.low))
        inverse = is_varied * reciprocal(np.hypot(sizes, stiffness**0.5))
        if settings.scaling == "auto":
            scaling = Scaling(centre, inverse)
        else:
            scaling = named_scaling(settings.scaling, features, is_centred)
        if self.samples.dtype != np.float64:  # the kernels must see exactly these numbers
            scaling = scaling.astype(self.samples.dtype).astype(np.dtype(np.float64))
        gauge = np.ones(network.n_parameters)
        if settings.tol:
            first = gauge[: units * (d + 1)].reshape(units, d + 1)
            first[:, 0] = max(1.0, np.abs((centre - scaling.shift) * inverse).max())
            first[:, 1:] = inverse * reciprocal(scaling.gain)
            if self.is_convex and self.is_regression:
                first /= (_target_sizes(self.targets, is_centred) * targets.gain)[:, None]
        stopping = Stopping(settings.tol, gauge, cost_scale, _ROUNDING)
        return Loss(network, scaling, targets), stopping, stiffness

    def _allow_for_rounding(self, stopping: Stopping, scaling: Scaling) -> Stopping:
        """A pass loses digits in float32, and over sparse rows, which are centred afterwards."""
        if self.samples.is_sparse:
            offset = float(np.abs(scaling.shift * scaling.gain).max())
            return stopping._replace(rounding=_ROUNDING * max(1.0, offset / 10))
        if self.samples.dtype == np.float32:
            tol = stopping.tol and max(stopping.tol, _FLOAT32_TOL)
            return stopping._replace(tol=tol, rounding=_FLOAT32_ROUNDING)
        return stopping

    def _allow_for_outliers(self, stopping: Stopping) -> Stopping:
        """A far, well-classified row stretches its column and then drops out of the cost.

        The other rows' gradient is then tiny in standardised units, so the test must be as strict.
        """
        if self.is_regression or not self.is_convex or self.samples.is_sparse:
            return stopping
        shares = bulk_ranges(self.samples) * reciprocal(self.features.spread(is_centred=True))
        narrowest = float(np.min(shares, where=shares > 0, initial=1.0))
        return stopping._replace(tol=stopping.tol * min(1.0, narrowest / _NARROW_BULK))

    def _pace(self) -> np.ndarray:
        """The natural size of each parameter: a small target needs small weights, and steps."""
        pace = np.ones(self.network.n_parameters)
        if self.is_regression and self.settings.scaling == "auto":
            sizes = self.targets.spread(self.settings.has_intercept)
            self.network.layers(pace)[-1][:] = (sizes / (sizes.max() or 1.0))[:, None]
        return pace

    def _target_units(self) -> tuple[Scaling, float]:
        """The scaling of the targets, and the size of a cost under it.

        All targets share one gain, because separate ones would change the objective.
        """
        unscaled, is_centred = Scaling.none(self.network.widths[-1]), self.settings.has_intercept
        if not self.is_regression:
            return unscaled, 1.0
        size = float(_target_sizes(self.targets, is_centred).max())
        if self.settings.scaling != "auto":
            return unscaled, size * size
        return Scaling(self.targets.centre(is_centred), unscaled.gain / size), 1.0

    def _objective(self, loss: Loss) -> Objective:
        samples, settings = self.samples, self.settings
        penalty = penalty_on(loss, self.strength, settings.has_intercept)
        gradients = samples.n_features**2 / (_FEATURES_PER_GRADIENT * samples.values_per_row + 1)
        is_quadratic = self.is_convex and self.is_regression and settings.solver != "adam"
        if is_quadratic and gradients < min(settings.max_iter, 40):
            problem = compress(samples, self.features, self.targets, settings.has_intercept)
            return as_quadratic(problem, loss.features, loss.targets, penalty)
        return SummedCost(samples, loss, penalty)

    def _whiten(
        self, objective: Objective, start: np.ndarray, scaling: Scaling, stiffness: float
    ) -> Whitened:
        variances = (self.features.spread(self.settings.has_intercept) * scaling.gain) ** 2
        damping = (stiffness**0.5 * scaling.gain) ** 2 + (0 if self.is_convex else _NETWORK_DAMPING)
        damping += _OFFSET_DAMPING * np.abs(scaling.shift * scaling.gain)
        matrix = whitening_matrix(self.samples, scaling, variances, damping)
        return Whitened(objective, start, matrix, self.network.widths[1])

    def _optimise(self, objective: Objective, start: np.ndarray, stopping: Stopping) -> Outcome:
        settings = self.settings

        def run(rate: float | None) -> Outcome:
            limit = settings.max_iter
            if settings.solver == "gd":
                return descend(objective, start, stopping, limit, rate, self.is_convex)
            if settings.solver == "adam" and isinstance(objective, SummedCost):
                batches = settings.batch_size, random_generator(settings.random_state)
                return adam(objective, start, self._pace(), stopping, limit, rate, *batches)
            return minimise(objective, start, stopping, limit, settings.solver)

        outcome = run(settings.rate)
        if outcome.status == DIVERGED or not np.isfinite(outcome.curve[-1]):
            _explain_divergence(run, settings)
        if settings.tol and not self._is_finished(objective, outcome, stopping):
            _warn_unfinished(outcome, settings)
        return outcome

    def _is_finished(self, objective: Objective, outcome: Outcome, stopping: Stopping) -> bool:
        if outcome.status == STALLED and (self.is_convex or self.network.activation != RELU):
            limit = 3 * stopping.rounding**0.5  # a step this steep gains less than rounding
        elif self.is_convex and self.settings.solver == "adam":
            limit = _ADAM_STEEPNESS
        else:  # a ReLU network's minimum can lie on a crease, where no gradient is small
            return outcome.status != UNFINISHED
        return steepness(objective(outcome.parameters)[1], stopping.gauge) < max(
            limit, stopping.tol
        )


def _target_sizes(targets: Columns, is_centred: bool) -> np.ndarray:
    spread = targets.spread(is_centred)
    return np.where(spread > 0, spread, spread.max() or np.abs(targets.mean).max() or 1.0)


def _to_user_units(loss: Loss, parameters: np.ndarray) -> np.ndarray:
    layers = loss.network.layers(parameters)
    loss.features.to_user_units(layers[0])
    layers[-1] /= loss.targets.gain[:, None]
    layers[-1][:, 0] += loss.targets.shift
    return parameters


def _from_user_units(loss: Loss, parameters: np.ndarray) -> np.ndarray:
    layers = loss.network.layers(parameters)
    layers[-1][:, 0] -= loss.targets.shift
    layers[-1] *= loss.targets.gain[:, None]
    loss.features.from_user_units(layers[0])
    return parameters


def _explain_divergence(run: Callable[[float], Outcome], settings: Settings) -> NoReturn:
    """Raise an error that names the highest rate on the ladder that gets through the same fit."""
    ceiling = {"gd": np.inf, "adam": 3 * _HIGHEST_ADAM_ADVICE}.get(settings.solver)
    rung = rung_below(min(settings.rate, ceiling)) if settings.rate and ceiling else -np.inf
    while rung > -200:
        outcome = run(ladder(rung))
        if outcome.status != DIVERGED and np.isfinite(outcome.curve[-1]):
            raise ValueError(
                f"The cost rose with learning_rate={settings.rate:g}, which is too large for this "
                f'data. learning_rate={ladder(rung):.3g} works; "auto" finds a rate by itself.'
            )
        rung -= 1
    raise ValueError('The cost overflowed. Use scaling="auto", or rescale the data.')


def _warn_unfinished(outcome: Outcome, settings: Settings) -> None:
    remedies = ["raise max_iter" if outcome.status == UNFINISHED else "drop extreme values from X"]
    remedies += ['use scaling="auto"'] if settings.scaling != "auto" else []
    warnings.warn(
        f'solver="{settings.solver}" stopped after {len(outcome.curve)} iterations, short of '
        f"tol={settings.tol:g}. To finish, {', '.join(remedies)} or raise tol.",
        ConvergenceWarning,
        stacklevel=7,
    )
