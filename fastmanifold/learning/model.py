"""What the regression and network estimators share: fitting, predicting and the cost."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

from fastmanifold.distributed.dispatch import Blockwise
from fastmanifold.learning.activations import IDENTITY, SIGMOID, SOFTMAX
from fastmanifold.learning.objectives import SummedCost
from fastmanifold.learning.passes import Loss, Network
from fastmanifold.learning.prediction import outputs
from fastmanifold.learning.samples import (
    Block,
    Samples,
    as_sample_weight,
    check_same_rows,
    read_only,
    to_table,
    unlabelled,
)
from fastmanifold.learning.scaling import SCALINGS, Scaling, describe_features, named_scaling
from fastmanifold.learning.training import SOLVERS, Settings, penalty_on, train
from fastmanifold.linalg.row_blocks import largest_columns
from fastmanifold.runtime.refit import all_or_nothing
from fastmanifold.runtime.threads import running
from fastmanifold.validation import (
    Seed,
    as_table,
    check_choice,
    check_in_memory,
    check_integer,
    check_number,
    is_dask,
)
lazy from fastmanifold.learning.remote_samples import remote_samples

# scikit-learn's batch size: small enough for many steps an epoch, large enough for fast products.
_BATCH_SIZE = 200


class Model(Blockwise, BaseEstimator):
    """A network of any depth, with its parameters kept in the user's units."""

    solver: str
    scaling: str | None
    learning_rate: float | str
    max_iter: int
    tol: float
    batch_size: int | str
    warm_start: bool
    random_state: Seed
    n_jobs: int | None
    verbose: bool

    def _encode(self, y: Any, reset: bool) -> tuple[np.ndarray, int]:
        """The targets as a matrix, and the number of outputs that they need."""
        raise NotImplementedError

    def _network(self, n_features: int, n_outputs: int) -> Network:
        raise NotImplementedError

    def _penalty(self) -> float:
        """λ in: mean loss + λ ‖weights‖² / (2 m)."""
        raise NotImplementedError

    def _output(self, n_outputs: int) -> int:
        raise NotImplementedError

    def _layers(self) -> list[np.ndarray]:
        """The fitted matrices, bias first, from the public attributes."""
        raise NotImplementedError

    def _store(self, layers: list[np.ndarray]) -> None:
        raise NotImplementedError

    def _solver(self, samples: Samples) -> str:
        return check_choice("solver", self.solver, SOLVERS)

    def _has_expansion(self) -> bool:
        return False

    def _expand(self, X: Any) -> Any:
        return X

    def _check_features(self, unexpanded: Callable[[], Samples]) -> None:
        pass

    def _reweigh(self, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return weights

    def _has_intercept(self) -> bool:
        return True

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Minimise the cost on dense, sparse or Dask X, with an optional weight for each row."""
        with running(self.n_jobs, self.verbose):
            is_warm = check_choice("warm_start", self.warm_start, (True, False))
            is_warm = is_warm and self.__sklearn_is_fitted__()
            samples, network = self._problem(X, y, sample_weight, reset=not is_warm)
            start = self._unrolled(self.parameters_, network) if is_warm else None
            parameters, curve = train(samples, network, self._settings(samples), start)
        self._store(network.layers(parameters))
        self.loss_curve_, self.loss_, self.n_iter_ = curve, float(curve[-1]), len(curve)
        return self

    @property
    def parameters_(self) -> np.ndarray:
        """The unrolled vector: layer by layer, unit by unit, each unit's bias first."""
        check_is_fitted(self)
        return np.concatenate([layer.ravel() for layer in self._layers()])

    def cost(self, X: Any, y: Any, parameters: Any = None, sample_weight: Any = None) -> float:
        """The cost that `fit` minimises, penalty included, at any unrolled parameters.

        The default is the fitted parameters. Given others, the model need not be fitted.
        """
        return self.cost_and_gradient(X, y, parameters, sample_weight)[0]

    def cost_and_gradient(
        self, X: Any, y: Any, parameters: Any = None, sample_weight: Any = None
    ) -> tuple[float, np.ndarray]:
        """The cost as in `cost`, and its gradient by the unrolled parameters."""
        parameters = self.parameters_ if parameters is None else parameters
        with running(self.n_jobs):
            objective = self._objective(X, y, sample_weight, scaling=None)
            return objective(self._unrolled(parameters, objective.loss.network))

    def _objective(self, X: Any, y: Any, sample_weight: Any, scaling: str | None) -> SummedCost:
        """The cost in float64, leaving the model as it is."""
        model = self if self.__sklearn_is_fitted__() else clone(self)
        samples, network = model._problem(X, y, sample_weight, model is not self, np.float64)
        features = Scaling.none(samples.n_features)
        if scaling:
            features = named_scaling(scaling, describe_features(samples), True)
        loss = Loss(network, features, Scaling.none(network.widths[-1]))
        strength = self._penalty() / samples.total_weight
        return SummedCost(samples, loss, penalty_on(loss, strength, has_intercept=True))

    def _problem(
        self, X: Any, y: Any, sample_weight: Any, reset: bool, dtype: Any = None
    ) -> tuple[Samples, Network]:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        if np.ma.is_masked(y):
            raise ValueError("y has masked values. Drop those rows, or fill in the values.")
        samples, n_outputs = self._samples(X, y, sample_weight, reset, dtype)
        network = self._network(samples.n_features, n_outputs) if reset else self._fitted()[0]
        if network.widths[-1] != n_outputs:
            raise ValueError(f"y needs {n_outputs} outputs, but the model has {network.widths[-1]}")
        return samples, network

    def _samples(
        self, X: Any, y: Any, sample_weight: Any, reset: bool, dtype: Any
    ) -> tuple[Samples, int]:
        """The checked rows, and the number of outputs that their targets need."""
        if is_dask(X):
            return remote_samples(self, X, y, sample_weight, reset, dtype)
        X = as_table(X, estimator=self, reset=reset)
        weights = as_sample_weight(sample_weight, X.shape[0])
        if reset:
            self._check_features(lambda: unlabelled(X, weights))
        targets, n_outputs = self._encode(check_in_memory("y", y), reset)
        check_same_rows(X.shape[0], len(targets))
        weights = self._reweigh(targets, weights)
        block = Block(to_table(self._expand(X), dtype), read_only(targets), weights)
        return Samples(block), n_outputs

    def _settings(self, samples: Samples) -> Settings:
        rate, batch_size = None, _BATCH_SIZE
        if self.learning_rate != "auto":
            rate = check_number('learning_rate, unless "auto",', self.learning_rate, strict=True)
        if self.batch_size != "auto":
            batch_size = check_integer('batch_size, unless "auto",', self.batch_size)
        return Settings(
            self._solver(samples),
            self._penalty(),
            self._has_intercept(),
            check_choice("scaling", self.scaling, SCALINGS),
            rate,
            check_integer("max_iter", self.max_iter),
            check_number("tol", self.tol),
            min(batch_size, samples.n_rows),
            self.random_state,
        )

    @staticmethod
    def _unrolled(parameters: Any, network: Network) -> np.ndarray:
        vector = np.array(parameters, np.float64).ravel()
        if len(vector) != network.n_parameters or not np.isfinite(vector).all():
            raise ValueError(
                f"parameters must be {network.n_parameters} finite numbers, each unit's bias "
                f"first, for layers of widths {network.widths.tolist()}; got {len(vector)}"
            )
        return vector

    def _fitted(self) -> tuple[Network, np.ndarray]:
        layers = self._layers()
        widths = [layers[0].shape[1] - 1, *map(len, layers)]
        network = self._network(widths[0], widths[-1])._replace(widths=np.array(widths))
        return network, np.concatenate([layer.ravel() for layer in layers], dtype=np.float64)

    def _respond(self, X: Any, is_raw: bool = False) -> np.ndarray:
        """The outputs, or the scores before their activation."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        expand = self._expand if self._has_expansion() else None
        network, parameters = self._fitted()
        network = network._replace(output=IDENTITY) if is_raw else network
        with running(self.n_jobs):
            X = as_table(X, estimator=self, reset=False, any_order=expand is None)
            return outputs(X, network, parameters, expand)

    def __sklearn_is_fitted__(self) -> bool:
        return "coef_" in self.__dict__ or "coefs_" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class Regressor(RegressorMixin, Model):
    """A model of one or several numbers, under half the squared error."""

    def _output(self, n_outputs: int) -> int:
        return IDENTITY

    def _encode(self, y: Any, reset: bool) -> tuple[np.ndarray, int]:
        if type(y) is not np.ndarray or y.dtype.kind not in "fiub":
            y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        if reset:
            self._has_flat_target = y.ndim == 1
        targets = as_table(y.reshape(-1, 1) if y.ndim == 1 else y, name="y")
        return targets, targets.shape[1]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class Classifier(ClassifierMixin, Model):
    """A model of class probabilities, under cross-entropy. Two classes share one output."""

    classes_: np.ndarray

    def _is_softmax(self) -> bool:
        raise NotImplementedError

    def _output(self, n_outputs: int) -> int:
        return SOFTMAX if self._is_softmax() and n_outputs > 1 else SIGMOID

    def _encode(self, y: Any, reset: bool) -> tuple[np.ndarray, int]:
        if type(y) is not np.ndarray or y.ndim != 1 or y.dtype.kind not in "iub":
            y = check_array(y, ensure_2d=False, dtype=None, input_name="y")
            y = column_or_1d(y, warn=True)
            check_classification_targets(y)
        classes = np.unique(y) if reset else self.classes_
        if len(classes) < 2:
            raise ValueError(
                f"y holds only one class, {classes.tolist()}; a classifier needs at least two"
            )
        numbers = np.minimum(np.searchsorted(classes, y), len(classes) - 1)
        if reset:
            self.classes_ = classes
        elif (classes[numbers] != y).any():
            unknown = np.setdiff1d(y, classes).tolist()
            raise ValueError(f"y holds {unknown}, which the model's classes_ do not")
        return numbers[:, None], 1 if len(classes) == 2 else len(classes)

    def predict(self, X: Any) -> np.ndarray:
        """The class with the largest score; of two, the second when the score is at least 0."""
        scores = self._respond(X, is_raw=True)
        is_binary = scores.shape[1] == 1
        return self.classes_.take(scores[:, 0] >= 0 if is_binary else largest_columns(scores))

    def decision_function(self, X: Any) -> np.ndarray:
        """The scores before the output activation: one for each class, or one for two classes."""
        scores = self._respond(X, is_raw=True)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict_proba(self, X: Any) -> np.ndarray:
        """Class probabilities. Separate sigmoid outputs are scaled to sum to 1."""
        check_is_fitted(self)
        if len(self.classes_) == 2:
            return expit(self._respond(X, is_raw=True) * [-1, 1])
        chances = self._respond(X)
        return chances if self._is_softmax() else chances / chances.sum(axis=1, keepdims=True)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithms of the class probabilities, finite however small those are."""
        scores = self._respond(X, is_raw=True)
        if scores.shape[1] == 1:
            return -np.logaddexp(0, np.hstack([scores, -scores]))
        logs = scores if self._is_softmax() else -np.logaddexp(0, -scores)
        return logs - np.logaddexp.reduce(logs, axis=1, keepdims=True)
