"""The methods and their parameters, read from the public estimators."""

import ast
import difflib
import inspect
from collections.abc import Sequence
from typing import Any

import fastmanifold

# Names rather than classes, so that listing the methods imports none of them.
METHODS = {
    "classical-mds": "ClassicalMDS",
    "conformal-isomap": "ConformalIsomap",
    "diffusion-map": "DiffusionMap",
    "gtm": "GenerativeTopographicMap",
    "isomap": "Isomap",
    "kernel-pca": "KernelPCA",
    "lda": "LinearDiscriminantAnalysis",
    "lle": "LocallyLinearEmbedding",
    "logmap": "Logmap",
    "lpp": "LocalityPreservingProjection",
    "mds": "MDS",
    "mvu": "MaximumVarianceUnfolding",
    "parametric": "ParametricEmbedding",
    "pca": "PCA",
    "principal-curve": "PrincipalCurve",
    "som": "SelfOrganizingMap",
    "spectral": "SpectralEmbedding",
    "supervised-isomap": "SupervisedIsomap",
    "supervised-lle": "SupervisedLLE",
}
# Other estimators can be the parameters of a method.
_ESTIMATORS = {name.lower(): name for name in fastmanifold.__all__ if name[0].isupper()} | METHODS


def method_class(name: str) -> Any:
    """The embedder with this short name or class name."""
    found = _ESTIMATORS.get(name.lower().replace("_", "-"))
    if found not in METHODS.values():
        raise ValueError(
            f"There is no method {name!r}.{_suggestion(name, list(METHODS))} The methods are "
            f"{', '.join(METHODS)}. A variant is a parameter, as in lle:method=ltsa."
        )
    return getattr(fastmanifold, str(found))


def build(method: str, settings: Sequence[str], wishes: dict[str, Any]) -> Any:
    """An estimator from "NAME" or "NAME:PARAMETER=VALUE:...", and more such `settings`.

    Each of the `wishes` is applied too, wherever the method has that parameter.
    """
    name, *own = method.split(":")
    kind = method_class(name)
    parameters = inspect.signature(kind).parameters
    values = dict(_parse(setting) for setting in (*settings, *own))
    for required in (key for key, p in parameters.items() if p.default is p.empty):
        if required not in values:
            raise ValueError(f"{name} needs --set {required}=VALUE.")
    estimator = kind(**{key: value for key, value in values.items() if key in parameters})
    known = list(estimator.get_params())
    for key in values.keys() - set(known):
        raise ValueError(
            f"{name} has no parameter {key!r}.{_suggestion(key, known)} Its parameters are "
            f"{', '.join(known)}."
        )
    wished = {key: wishes[key.split("__")[-1]] for key in known if key.split("__")[-1] in wishes}
    return estimator.set_params(**wished | values)


def takes(estimator: Any, parameter: str) -> bool:
    """Whether the estimator, or one inside it, has this parameter."""
    return any(key.split("__")[-1] == parameter for key in estimator.get_params())


def _parse(setting: str) -> tuple[str, Any]:
    key, sign, text = setting.partition("=")
    if not sign:
        raise ValueError(f"A parameter is set as NAME=VALUE; got {setting!r}.")
    key, word = key.strip().replace("-", "_"), text.strip().lower()
    constants = {"none": None, "true": True, "false": False, "inf": float("inf")}
    if word in constants:
        return key, constants[word]
    if key in ("embedder", "regressor") and word in _ESTIMATORS:
        return key, getattr(fastmanifold, _ESTIMATORS[word])()
    try:
        return key, ast.literal_eval(text)
    except ValueError, SyntaxError:
        return key, text


def _suggestion(word: str, known: list[str]) -> str:
    close = difflib.get_close_matches(word, known, 1)
    return f" Did you mean {close[0]!r}?" if close else ""
