"""The methods that `weald train` offers. To add one, add a `Trainer` to `TRAINERS`."""

from typing import Any

import numpy as np
from sklearn import ensemble, tree
from threadpoolctl import threadpool_limits

from weald.conversion import to_model
from weald.engine.threads import thread_count
from weald.errors import InputError
from weald.training.options import Options, flag
from weald.training.probabilistic import error_with_sigma, probabilistic_forest
from weald.training.problem import Fitted, Problem, Trainer
from weald.training.robust import robust_boosting, verified_error
from weald.training.vadaboost import vadaboost

# Weald's names for the settings of a tree, and scikit-learn's.
_GROWTH = {
    "criterion": "criterion",
    "depth": "max_depth",
    "leaves": "max_leaf_nodes",
    "min_leaf": "min_samples_leaf",
    "min_split": "min_samples_split",
    "min_gain": "min_impurity_decrease",
}
_TREE = dict.fromkeys([*_GROWTH, "split_features", "class_weights"])
_FOR_CLASSES = ("criterion", "class_weights", "class_probabilities")


def _make(module: Any, name: str, problem: Problem, **arguments: Any) -> Any:
    kind = getattr(module, name + ("Classifier" if problem.classes else "Regressor"))
    return kind(random_state=problem.seed, **arguments)


def _growth(problem: Problem, **defaults: Any) -> dict[str, Any]:
    settings = defaults | {name: v for name, v in problem.settings.items() if v is not None}
    chosen = {theirs: settings[ours] for ours, theirs in _GROWTH.items() if ours in settings}
    return chosen | {"max_features": _split_features(settings.get("split_features"), problem)}


def _split_features(given: int | float | str | None, problem: Problem) -> int:
    columns = problem.X.shape[1]
    named = {None: columns, "all": columns, "sqrt": columns**0.5, "log2": np.log2(columns)}
    if given is None or isinstance(given, str):
        if given in named:
            return max(1, int(named[given]))
    elif isinstance(given, int) and given >= 1:
        return min(given, columns)
    elif 0 < given <= 1:
        return max(1, int(given * columns))
    raise InputError("--split-features must be sqrt, log2, all, a count, or a share such as 0.3")


def _fitted(estimator: Any, problem: Problem) -> Fitted:
    estimator.fit(problem.X, _labels(problem), sample_weight=problem.weights)
    return Fitted(to_model(estimator)[0])


def _labels(problem: Problem) -> np.ndarray:
    return problem.y.astype(np.int64) if problem.classes else problem.y


def _tree(problem: Problem) -> Fitted:
    return _fitted(_make(tree, "DecisionTree", problem, **_growth(problem)), problem)


def _forest(problem: Problem, name: str = "RandomForest") -> Fitted:
    # Breiman's defaults.
    usual = (
        {"split_features": "sqrt"} if problem.classes else {"split_features": 1 / 3, "min_leaf": 5}
    )
    threads, trees = thread_count(), problem.settings["trees"]
    forest = _make(
        ensemble, name, problem, n_jobs=threads, warm_start=True, **_growth(problem, **usual)
    )
    X, step = problem.X.astype(np.float32), max(4 * threads, trees // 10)
    for count in [*range(step, trees, step), trees]:
        forest.set_params(n_estimators=count).fit(X, _labels(problem), problem.weights)
        problem.progress(count / trees)
    out_of_bag = None
    if forest.bootstrap:
        out_of_bag = np.ones((len(X), trees), np.bool_, order="F")
        for at, drawn in enumerate(forest.estimators_samples_):
            out_of_bag[drawn, at] = False
    return Fitted(to_model(forest)[0], out_of_bag)


def _weak_tree(problem: Problem) -> Any:
    depth = None if problem.settings["leaves"] else 1 if problem.classes == 2 else 3
    return _make(tree, "DecisionTree", problem, **_growth(problem, depth=depth))


def _adaboost(problem: Problem) -> Fitted:
    booster = _make(
        ensemble,
        "AdaBoost",
        problem,
        estimator=_weak_tree(problem),
        n_estimators=problem.settings["trees"],
        learning_rate=problem.settings["learning_rate"],
    )
    try:
        return _fitted(booster, problem)
    except ValueError as error:
        if "worse than random" not in str(error):
            raise
        raise InputError("the first tree is no better than chance; raise --depth") from None


def _vadaboost(problem: Problem) -> Fitted:
    return Fitted(to_model(vadaboost(problem, _weak_tree(problem)))[0])


def _boosting(problem: Problem) -> Fitted:
    settings = problem.settings
    booster = _make(
        ensemble,
        "HistGradientBoosting",
        problem,
        max_iter=settings["trees"],
        learning_rate=settings["learning_rate"],
        max_depth=settings["depth"],
        max_leaf_nodes=settings["leaves"],
        min_samples_leaf=settings["min_leaf"] or int(np.clip(len(problem.y) // 20, 1, 20)),
        max_features=_split_features(settings["split_features"], problem) / problem.X.shape[1],
        early_stopping=False,
    )
    # On a busy machine, OpenMP's threads spend far longer waiting for each other than working.
    with threadpool_limits(thread_count() if problem.X.size > 1_000_000 else 1, "openmp"):
        return _fitted(booster, problem)


def _probabilistic(problem: Problem) -> Fitted:
    given, usual = problem.settings["split_features"], "sqrt" if problem.classes else "all"
    return probabilistic_forest(
        problem, _split_features(usual if given is None else given, problem)
    )


TRAINERS: dict[str, Trainer] = {
    "tree": Trainer("decision tree", _tree, _TREE),
    "forest": Trainer("random forest", _forest, _TREE | {"trees": 200}, bootstraps=True),
    "extra-trees": Trainer(
        "extra trees", lambda problem: _forest(problem, "ExtraTrees"), _TREE | {"trees": 200}
    ),
    # Bagged trees are a random forest whose splits may use any feature.
    "bagging": Trainer(
        "bagging", _forest, _TREE | {"trees": 100, "split_features": "all"}, bootstraps=True
    ),
    "adaboost": Trainer(
        "AdaBoost", _adaboost, _TREE | {"trees": 200, "learning_rate": 0.5}, takes_gaps=False
    ),
    "boosting": Trainer(
        "gradient boosting",
        _boosting,
        dict.fromkeys(["depth", "min_leaf", "split_features", "class_weights"])
        | {"trees": 200, "learning_rate": 0.05, "leaves": 31},
    ),
    "vadaboost": Trainer(
        "VadaBoost",
        _vadaboost,
        _TREE | {"trees": 200, "variance_penalty": 0.5},
        takes_gaps=False,
        two_classes_only=True,
    ),
    "probabilistic-forest": Trainer(
        "probabilistic random forest",
        _probabilistic,
        dict.fromkeys(["depth", "split_features", "class_weights", "errors", "class_probabilities"])
        | {"trees": 100, "min_leaf": None},
        assess=error_with_sigma,
    ),
    "robust-boosting": Trainer(
        "robust boosting",
        robust_boosting,
        dict.fromkeys(["radius", "class_weights"])
        | {"trees": 100, "depth": 4, "min_leaf": 5, "learning_rate": 0.2},
        classes_only=True,
        assess=verified_error,
    ),
}


def choose(options: Options) -> tuple[Trainer, dict[str, Any]]:
    """The trainer, and its settings with the user's over them."""
    if (trainer := TRAINERS.get(options.method)) is None:
        raise InputError(f"there is no method {options.method!r}; use one of {', '.join(TRAINERS)}")
    for name in options.settings:
        if name not in trainer.settings:
            takers = [method for method, each in TRAINERS.items() if name in each.settings]
            raise InputError(
                f"{flag(name)} does not apply to {options.method}, only to {', '.join(takers)}"
            )
    settings = dict(trainer.settings)
    if options.unsupervised:
        if options.method not in ("forest", "bagging", "extra-trees"):
            raise InputError("--unsupervised needs the method forest, bagging or extra-trees")
        if options.class_weights or options.task:
            raise InputError("--unsupervised has no target, so takes no task or class weights")
        settings["min_leaf"] = 5
    return trainer, settings | options.settings


def require_fit_for(trainer: Trainer, options: Options, classes: int) -> None:
    if trainer.two_classes_only and classes != 2:
        raise InputError(f"{trainer.title} needs a target with two classes")
    if trainer.classes_only and not classes:
        raise InputError(f"{trainer.title} needs a target with classes")
    for name in () if classes else _FOR_CLASSES:
        if name in options.settings:
            raise InputError(f"{flag(name)} applies to classes, and the target is a quantity")
