"""AdaBoost with a penalty on the variance of its loss (Shivaswamy and Jebara, 2011)."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import AdaBoostClassifier

from weald.errors import InputError
from weald.training.problem import Problem


def vadaboost(problem: Problem, learner: Any) -> Any:
    """Only its fitting differs from AdaBoost's, so it returns a fitted AdaBoostClassifier."""
    X, y = problem.X.astype(np.float32), problem.y.astype(np.int64)
    penalty, rounds = problem.settings["variance_penalty"], problem.settings["trees"]
    w = np.ones(len(y)) if problem.weights is None else problem.weights
    seeds = np.random.RandomState(problem.seed)
    members, votes = [], []
    for done in range(rounds):
        w = np.maximum(w / w.sum(), np.finfo(float).eps)
        u = penalty * len(y) * w**2 + (1 - penalty) * w
        member = clone(learner).set_params(random_state=seeds.randint(2**31 - 1))
        wrong = member.fit(X, y, sample_weight=u).predict(X) != y
        error = np.average(wrong, weights=u)
        if error >= 0.5:
            break
        # Twice the paper's step, since scikit-learn reweights the wrong rows alone.
        members.append(member)
        votes.append(0.5 * np.log((1 - error) / error) if error else 1.0)
        if not error:
            break
        w = np.exp(np.log(w) + votes[-1] * wrong)
        problem.progress((done + 1) / rounds)
    if not members:
        raise InputError("the first tree is no better than chance; raise --depth")

    model = AdaBoostClassifier(learner, n_estimators=rounds)
    model.estimators_, model.estimator_weights_ = members, np.array(votes)
    model.classes_, model.n_classes_, model.n_features_in_ = np.arange(2), 2, X.shape[1]
    return model
