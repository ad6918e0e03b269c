"""Tells what an object is without importing any library that it might come from."""

from typing import Any

from weald.errors import ConversionError

_LIBRARIES = ("sklearn", "xgboost", "lightgbm", "catboost")
_ANSWERS = ("predict", "predict_proba", "decision_function", "score_samples", "transform")


def kind_of(thing: Any) -> tuple[str, str]:
    """Its library and its class there. A subclass that answers in its own way has no library."""
    for kind in type(thing).__mro__:
        library = kind.__module__.partition(".")[0]
        if library in _LIBRARIES and kind.__module__ != "sklearn.base":
            return library, kind.__name__
        # scikit-learn puts its own wrapper around `transform` into each subclass.
        own = (vars(kind)[name] for name in _ANSWERS if name in vars(kind))
        if any(getattr(each, "__module__", "").partition(".")[0] != "sklearn" for each in own):
            break
    return "", type(thing).__name__


def require_fitted(estimator: Any) -> None:
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    try:
        check_is_fitted(estimator)
    except NotFittedError:
        raise ConversionError(f"the {type(estimator).__name__} is not fitted; call fit") from None
