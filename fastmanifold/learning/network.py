"""Feed-forward networks, trained by backpropagation."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from fastmanifold.learning.activations import IDENTITY, RELU, SIGMOID, TANH
from fastmanifold.learning.model import Classifier, Model, Regressor
from fastmanifold.learning.passes import Network
from fastmanifold.runtime.memory import require
from fastmanifold.validation import Seed, as_table, check_choice, check_integer, check_number

# "logistic" is scikit-learn's word for the sigmoid.
_ACTIVATIONS = {
    "relu": RELU,
    "tanh": TANH,
    "sigmoid": SIGMOID,
    "logistic": SIGMOID,
    "identity": IDENTITY,
}
# Vectors as long as the parameters that a fit holds at once.
_WORKING_VECTORS = 12


class _Perceptron(Model):
    """A model with hidden layers."""

    def __init__(
        self, hidden_layer_sizes: int | Sequence[int] = (100,), activation: str = "relu", *,
        alpha: float = 0.0, solver: str = "adam", scaling: str | None = "auto",
        learning_rate: float | str = "auto", max_iter: int = 200, tol: float = 1e-4,
        batch_size: int | str = "auto", warm_start: bool = False, random_state: Seed = None,
        n_jobs: int | None = None, verbose: bool = False,
    ) -> None:  # fmt: skip
        self.hidden_layer_sizes, self.activation = hidden_layer_sizes, activation
        self.alpha, self.solver, self.scaling = alpha, solver, scaling
        self.learning_rate, self.max_iter, self.tol = learning_rate, max_iter, tol
        self.batch_size, self.warm_start, self.random_state = batch_size, warm_start, random_state
        self.n_jobs, self.verbose = n_jobs, verbose

    def get_weights(self) -> list[np.ndarray]:
        """A copy of each layer's matrix: one row for each unit, with the bias first."""
        check_is_fitted(self)
        return self._layers()

    def set_weights(self, weights: Sequence[Any]) -> Self:
        """Become the network with these matrices, laid out as in `get_weights`.

        Their shapes decide the layers. The model then predicts without `fit`, and with
        `warm_start=True` trains on from them.
        """
        layers = [
            as_table(np.atleast_2d(matrix), name=f"weights[{position}]").astype(np.float64)
            for position, matrix in enumerate(weights)
        ]
        if not layers or layers[0].shape[1] < 2:
            raise ValueError("weights must hold a matrix for each layer, with a bias and weights")
        for position, (below, above) in enumerate(pairwise(layers), start=1):
            if above.shape[1] != len(below) + 1:
                raise ValueError(
                    f"weights[{position}] needs {len(below) + 1} columns, a bias and one for each "
                    f"unit below; it has {above.shape[1]}"
                )
        if getattr(self, "n_features_in_", None) != layers[0].shape[1] - 1:
            self.__dict__.pop("feature_names_in_", None)
        self.n_features_in_ = layers[0].shape[1] - 1
        self._store(layers)
        return self

    def _penalty(self) -> float:
        return check_number("alpha", self.alpha)

    def _network(self, n_features: int, n_outputs: int) -> Network:
        sizes: Any = self.hidden_layer_sizes
        hidden = [
            check_integer("Each of hidden_layer_sizes", size)
            for size in (sizes if np.iterable(sizes) else [sizes])
        ]
        activation = _ACTIVATIONS[check_choice("activation", self.activation, _ACTIVATIONS)]
        widths = np.array([n_features, *hidden, n_outputs])
        network = Network(widths, activation, self._output(n_outputs))
        size = network.n_parameters
        require(8 * _WORKING_VECTORS * size, f"A network of {size:,} weights", "Use fewer units.")
        return network

    def _layers(self) -> list[np.ndarray]:
        pairs = zip(self.intercepts_, self.coefs_, strict=True)
        return [np.column_stack([bias, np.transpose(weights)]) for bias, weights in pairs]

    def _store(self, layers: list[np.ndarray]) -> None:
        self.coefs_ = [layer[:, 1:].copy().T for layer in layers]
        self.intercepts_ = [layer[:, 0].copy() for layer in layers]
        self.n_layers_, self.n_outputs_ = len(layers) + 1, len(layers[-1])


class MLPRegressor(Regressor, _Perceptron):
    """A network with linear outputs, for one or several targets.

    The cost over m rows is (‖outputs − y‖² + alpha ‖weights‖²) / (2m), with the biases
    unpenalised.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default (100,)
    activation : {"relu", "tanh", "sigmoid", "identity"}, default "relu"
    alpha : float, default 0
        The penalty acts in the units of the data, so no other default would suit every scale.
    solver : {"adam", "lbfgs", "bfgs", "cg", "gd"}, default "adam"
        On a few thousand rows "lbfgs" fits much more closely, noise included: raise `alpha`.
    scaling : {"auto", "std", "mean", "max", None}, default "auto"
        The coordinates in which the network starts and trains. The weights, and the penalty on
        them, are always in the units of the data.
    learning_rate : float or "auto", default "auto"
        For "gd" and "adam". A fixed rate that diverges raises an error naming one that works.
    max_iter : int, default 200
        The most steps, or epochs of Adam.
    tol : float, default 1e-4
        Stop when the cost's decrease and the gradient (not for Adam) are below it. With 0, take
        `max_iter` steps.
    batch_size : int or "auto", default "auto"
        Rows in a step of Adam; "auto" is 200.
    warm_start : bool, default False
        Start from the present weights rather than from random ones.
    random_state : int, Generator, RandomState or None
    n_jobs : int or None
        Threads; None is all cores.
    verbose : bool, default False

    Attributes
    ----------
    coefs_ : list of ndarray of shape (units below, units)
    intercepts_ : list of ndarray of shape (units,)
    loss_curve_ : ndarray of shape (n_iter_,)
        The cost after each step, or its mean over each epoch; `loss_` is the last.

    Examples
    --------
    >>> import numpy as np
    >>> from fastmanifold import MLPRegressor
    >>> X = np.linspace(-3, 3, 200)[:, None]
    >>> model = MLPRegressor(16, "tanh", solver="lbfgs").fit(X, np.sin(X[:, 0]))
    >>> model.score(X, np.sin(X[:, 0])) > 0.99
    True
    """

    def predict(self, X: Any) -> np.ndarray:
        """The network's outputs; a single one as a flat array."""
        values = self._respond(X)
        return values[:, 0] if values.shape[1] == 1 else values


class MLPClassifier(Classifier, _Perceptron):
    """A network that predicts classes, or several yes-or-no labels given as a 0/1 matrix.

    The cost over m rows is the mean cross-entropy plus alpha ‖weights‖² / (2m), with the biases
    unpenalised.

    Parameters
    ----------
    output : {"softmax", "sigmoid"}, default "softmax"
        One distribution over the classes, or a sigmoid for each with their cross-entropies
        summed. Two classes share one sigmoid either way.
    hidden_layer_sizes, activation, alpha, solver, scaling, learning_rate, max_iter, tol
        As in `MLPRegressor`.
    batch_size, warm_start, random_state, n_jobs, verbose
        As in `MLPRegressor`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coefs_, intercepts_, loss_curve_, loss_, n_iter_
        As in `MLPRegressor`.

    Examples
    --------
    >>> from fastmanifold import MLPClassifier
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> MLPClassifier(8, "tanh", solver="lbfgs").fit(X, [1, 0, 0, 1]).predict(X)
    array([1, 0, 0, 1])
    >>> MLPClassifier().set_weights([[-30, 20, 20]]).predict(X)
    array([0, 0, 0, 1])
    """

    _is_multilabel = False

    def __init__(
        self, hidden_layer_sizes: int | Sequence[int] = (100,), activation: str = "relu", *,
        output: str = "softmax", alpha: float = 0.0, solver: str = "adam",
        scaling: str | None = "auto", learning_rate: float | str = "auto", max_iter: int = 200,
        tol: float = 1e-4, batch_size: int | str = "auto", warm_start: bool = False,
        random_state: Seed = None, n_jobs: int | None = None, verbose: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(
            hidden_layer_sizes, activation, alpha=alpha, solver=solver, scaling=scaling,
            learning_rate=learning_rate, max_iter=max_iter, tol=tol, batch_size=batch_size,
            warm_start=warm_start, random_state=random_state, n_jobs=n_jobs, verbose=verbose,
        )  # fmt: skip
        self.output = output

    def set_weights(self, weights: Sequence[Any]) -> Self:
        """Become the network with these matrices, laid out as in `get_weights`.

        The classes stay if the outputs still match them, and otherwise become 0, 1, ...
        """
        before = getattr(self, "n_outputs_", None)
        super().set_weights(weights)
        if self.n_outputs_ != before:
            self.classes_, self._is_multilabel = np.arange(max(2, self.n_outputs_)), False
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The class with the largest output, or a 0/1 matrix of labels."""
        if self._is_multilabel:
            return (self._respond(X, is_raw=True) >= 0).astype(np.int64)
        return super().predict(X)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Class probabilities that sum to 1, or the probability of each label."""
        if self._is_multilabel:  # never certain, so that a logarithm of 1 − p stays finite
            return np.minimum(self._respond(X), np.nextafter(1, 0))
        return super().predict_proba(X)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithms of `predict_proba`, finite however small that is."""
        if self._is_multilabel:
            return -np.logaddexp(0, -self._respond(X, is_raw=True))
        return super().predict_log_proba(X)

    def _is_softmax(self) -> bool:
        output = check_choice("output", self.output, ("softmax", "sigmoid"))
        return output == "softmax" and not self._is_multilabel

    def _encode(self, y: Any, reset: bool) -> tuple[np.ndarray, int]:
        matrix = y.toarray() if sparse.issparse(y) else np.asarray(y)
        is_multilabel = matrix.ndim == 2 and matrix.shape[1] > 1
        if reset:
            self._is_multilabel = is_multilabel
        if not is_multilabel:
            return super()._encode(y, reset)
        if not np.isin(matrix, (0, 1)).all():
            raise ValueError("A y with several columns must hold only 0 and 1, a label to a column")
        if reset:
            self.classes_ = np.arange(matrix.shape[1])
        return matrix, matrix.shape[1]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
