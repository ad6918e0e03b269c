"""`Forest`: a model that is ready to answer."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np

from weald.analysis import importance, loss, outliers, reference, similarity
from weald.analysis.amounts import read_amounts
from weald.analysis.decision_path import DecisionPath, decision_paths
from weald.analysis.drift import MIN_ROWS, DriftReport, Watcher
from weald.analysis.importance import PermutationImportance
from weald.analysis.neighbors import Neighbors, NeighborSearch
from weald.analysis.noise import Noise
from weald.analysis.shap import Explainer, Explanation
from weald.analysis.spread import Spread
from weald.analysis.verification import TIME_LIMIT, Verification, Verifier
from weald.engine import outcomes
from weald.engine.encoder import Encoder, Rows
from weald.engine.predictor import Predictor
from weald.engine.traversal import Traversal
from weald.errors import InputError, NotApplicableError
from weald.model import Model, Schema
from weald.model.arrays import Floats, Indices


class Forest:
    """Safe to share between threads.

    `X` is an array, a data frame (pandas, Polars, Arrow), a dict of columns or a list of records.
    `sigma` is the standard deviation of each value's error, and makes an answer the expectation
    over that noise. It is one number, an array for the features or the values, or by feature name.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self.schema: Schema = model.schema
        self._encoder = Encoder(model.schema)
        self._labels = [np.array(target.classes) for target in model.schema.targets]

    def __reduce__(self) -> tuple[type["Forest"], tuple[Model]]:
        return Forest, (self.model,)

    def __repr__(self) -> str:
        trees, features = self.model.trees.count, len(self.schema.features)
        return f"<Forest for {self.schema.task}: {trees} trees, {features} features>"

    @cached_property
    def _traversal(self) -> Traversal:
        return Traversal(self.model, self._encoder.screen)

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self.model, self._encoder, self._traversal)

    def warm(self) -> None:
        """Do now what the first calls would: lay the trees out, and compile or load the kernels."""
        _ = self._traversal.walk, self._traversal.sweep
        rows = self.encode(np.empty((0, len(self.schema.features))))
        outcomes.scores(self.schema.targets[0], self.margin(rows))
        self.similarity(rows)
        if kept := self.model.reference:
            if kept.profile:
                self.drift(rows)
            if kept.density:
                self.outlier_score(rows)
            if kept.records:
                self.neighbors(rows, 1)

    def encode(self, X: Any) -> Rows:
        """Check `X` against the schema once, for several calls that need the same rows."""
        return Rows(self._encoder.encode(self._encoder.table(X)), self._encoder)

    def predict(self, X: Any, *, sigma: Any = None, base_margin: Any = None) -> np.ndarray:
        """Labels or values: (rows,), or (rows, targets) if there are several."""
        if sigma is not None:
            return self._noise.predictions(*self._with_errors(X, sigma, base_margin))
        if base_margin is None and len(self._labels) == 1 and not self.schema.targets[0].cutoff:
            (labels,), (scores,) = self._labels, self._predictor.scores(X)
            return labels[scores.argmax(axis=1)] if len(labels) else scores[:, 0]
        margins = self.margin(X, base_margin=base_margin)
        columns = [
            labels[outcomes.choices(target, margins)]
            if target.classes
            else outcomes.scores(target, margins)[:, 0]
            for target, labels in zip(self.schema.targets, self._labels, strict=True)
        ]
        return columns[0] if len(columns) == 1 else np.column_stack(columns)

    def predict_proba(self, X: Any, *, sigma: Any = None, base_margin: Any = None) -> Any:
        """(rows, classes), or a list of those if there are several targets."""
        if self.schema.task != "classification":
            raise NotApplicableError(
                f"this is a model for {self.schema.task}, with no class probabilities; use predict"
            )
        if sigma is not None:
            each = self._noise.scores(*self._with_errors(X, sigma, base_margin))
        elif base_margin is None:
            each = self._predictor.scores(X)
        else:
            margins = self.margin(X, base_margin=base_margin)
            each = [outcomes.scores(target, margins) for target in self.schema.targets]
        return each[0] if len(each) == 1 else each

    def margin(self, X: Any, *, sigma: Any = None, base_margin: Any = None) -> Floats:
        """(rows, outputs), before the link. `base_margin` replaces the model's starting value."""
        if sigma is not None:
            return self._noise.margins(*self._with_errors(X, sigma, base_margin))
        margins = self._predictor.margins(X)
        if base_margin is not None:
            margins += self._checked_base(base_margin, len(margins)) - self.model.trees.base
        return margins

    def expected(self, X: Any, sigma: Any) -> list[tuple[np.ndarray, Floats]]:
        """For each target, its predictions under `sigma` and their scores, from one pass."""
        noisy = self._with_errors(X, sigma, None)
        scores = self._noise.scores(*noisy)
        return list(zip(self._noise.answers(*noisy, scores), scores, strict=True))

    def verify(
        self,
        X: Any,
        radius: Any,
        *,
        tolerance: float | None = None,
        time_limit: float = TIME_LIMIT,
        smallest_radius: bool = False,
    ) -> Verification:
        """Whether any change within `radius`, given as `sigma` is, can change each row's class.

        A regression must move by more than `tolerance`. `time_limit` is seconds for the whole call.
        """
        rows = self.encode(X).values
        radii = read_amounts("radius", radius, self.schema, rows, X)
        return self._verifier.verify(rows, radii, tolerance, time_limit, smallest_radius)

    def leaves(self, X: Any) -> Indices:
        """(rows, trees): the leaf that each row reaches, numbered as the training library does."""
        return self.model.trees.leaf_id[self.leaf_indices(X)]

    def leaf_indices(self, X: Any) -> Indices:
        """(rows, trees): as `leaves`, but each is an index into the model's leaf arrays."""
        return self._predictor.map(X, self._traversal.leaves)

    def spread(self, X: Any, *, chosen: bool = False) -> Any:
        """The standard deviation of a bagged forest's trees' answers, shaped as `predict_proba`.

        For a regression, or with `chosen` for just the predicted class, it is shaped as `predict`.
        """
        chosen = chosen or self.schema.task == "regression"
        deviation = self._predictor.map(X, partial(self._spread, chosen=chosen))
        if len(self.schema.targets) == 1:
            return deviation[:, 0] if chosen else deviation
        ends = np.cumsum([len(target.classes) for target in self.schema.targets])
        return deviation if chosen else np.split(deviation, ends[:-1], axis=1)

    @property
    def default_importance(self) -> str:
        """The best kind that needs no rows. Gain favours features with many values."""
        if self.model.reference and self.model.reference.mean_abs_shap is not None:
            return "mean_abs_shap"
        return "split_count" if self.model.trees.gain is None else "gain"

    def importance(self, kind: str = "gain", X: Any = None) -> dict[str, float]:
        """Each feature's "gain", "split_count", "cover", "mean_depth" or "mean_abs_shap".

        The last is measured on `X`, or else is the one stored from the reference rows.
        """
        stored = self.model.reference.mean_abs_shap if self.model.reference else None
        if kind != "mean_abs_shap":
            values = importance.structural(self.model, kind)
            if X is not None:
                raise InputError(f"{kind} comes from the trees alone, so it takes no rows")
        elif X is not None:
            values = importance.mean_abs_shap(self.model, self._explainer, self.encode(X).values)
        elif stored is not None:
            values = stored
        else:
            raise NotApplicableError(
                "no mean_abs_shap is stored with this model; "
                "give rows, or publish it with reference=X"
            )
        return dict(zip(self.schema.names, values.tolist(), strict=True))

    def permutation_importance(
        self,
        X: Any,
        labels: Any,
        *,
        metric: Literal["loss", "error_rate"] = "loss",
        repeats: int = 5,
        seed: int = 0,
    ) -> PermutationImportance:
        """How much worse the answers for `X` get when each feature is shuffled."""
        rows, truth = self._labelled(X, labels)
        return importance.by_permutation(
            self.model, self._traversal, rows, truth, metric, repeats, seed
        )

    def shap(self, X: Any, *, background: Any = None) -> Explanation:
        """Exact SHAP values, which add up to `margin`.

        They are path-dependent, or interventional if `background` is rows or "stored".
        """
        rows = self.encode(X).values
        if background is None:
            return self._explainer.values(rows)
        return self._explainer.against(rows, self._background(background))

    def shap_interactions(self, X: Any) -> Explanation:
        """Path-dependent values for each pair of features, with main effects on the diagonal."""
        return self._explainer.interactions(self.encode(X).values)

    def loss_shap(self, X: Any, labels: Any, *, background: Any = "stored") -> Explanation:
        """Each feature's share of each row's log loss or squared error. Negative shares help."""
        return self._explainer.of_loss(*self._labelled(X, labels), self._background(background))

    def decision_path(self, X: Any, tree: int = 0) -> list[DecisionPath]:
        """For each row, the questions that one tree asks and their answers."""
        rows = self.encode(X)
        return decision_paths(self.model, tree, rows.values, self._traversal)

    def similarity(self, A: Any, B: Any = None) -> Floats:
        """(len(A), len(B)): the share of trees in which two rows share a leaf. B defaults to A."""
        leaves = self.leaf_indices(A)
        others = leaves if B is None else self.leaf_indices(B)
        return similarity.pairwise(self.model, leaves, others)

    def with_reference(
        self,
        X: Any,
        labels: Any = None,
        *,
        ids: Any = None,
        keep_rows: bool = False,
        held_out: bool = False,
    ) -> "Forest":
        """This forest with `X` as its reference rows. The arguments are those of `publish`."""
        summary = reference.summarize(
            self.model,
            self._traversal,
            self.encode(X),
            labels=labels,
            ids=ids,
            keep_rows=keep_rows,
            held_out=held_out,
        )
        return Forest(replace(self.model, reference=summary))

    def neighbors(self, X: Any, k: int = 10) -> Neighbors:
        """The `k` most similar reference rows of each row. Needs `publish(keep_rows=True)`."""
        return self._neighbor_search.find(self.encode(X), k)

    def outlier_score(self, X: Any) -> Floats:
        """(rows,): from 0 to 1, and higher for a row that is less like the reference rows."""
        return self._predictor.map(X, self._outlier_scorer)

    def outlier_percentile(self, scores: Any) -> Floats:
        """For each of `outlier_score`'s scores, the percentage of reference rows below it."""
        return outliers.percentile(self.model, scores)

    def drift(self, X: Any) -> DriftReport:
        """Whether the rows, taken as one window, have moved away from the reference."""
        counts = self.watcher.new_counts()
        self.watcher.count(self.encode(X), counts, sample=False)
        return self.watcher.judge(counts)

    @cached_property
    def watcher(self) -> Watcher:
        """The two halves of `drift`, for traffic that comes a little at a time."""
        if not (self.model.reference and (profile := self.model.reference.profile)):
            raise NotApplicableError(
                "this model is unmonitored; "
                f"publish it with reference=X, of {MIN_ROWS} rows or more"
            )
        return Watcher(self.model, profile, self._traversal, self._encoder)

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self.model, self._traversal)

    @cached_property
    def _spread(self) -> Spread:
        return Spread(self.model, self._traversal)

    @cached_property
    def _neighbor_search(self) -> NeighborSearch:
        return NeighborSearch(self.model, self._traversal)

    @cached_property
    def _outlier_scorer(self) -> outliers.OutlierScorer:
        return outliers.OutlierScorer(self.model, self._traversal)

    @cached_property
    def _noise(self) -> Noise:
        return Noise(self.model, self._traversal)

    @cached_property
    def _verifier(self) -> Verifier:
        return Verifier(self.model, self._traversal)

    def _with_errors(self, X: Any, sigma: Any, base: Any) -> tuple[Floats, Floats, Floats | None]:
        rows = self.encode(X).values
        shift = (
            None if base is None else self._checked_base(base, len(rows)) - self.model.trees.base
        )
        return rows, read_amounts("sigma", sigma, self.schema, rows, X), shift

    def _labelled(self, X: Any, labels: Any) -> tuple[Floats, Floats]:
        rows = self.encode(X).values
        return rows, loss.encode_labels(
            self.schema, loss.label_columns("labels", labels, len(rows))
        )

    def _background(self, background: Any) -> Floats:
        if not (isinstance(background, str) and background == "stored"):
            return self.encode(background).values
        if self.model.reference is None or self.model.reference.background is None:
            raise NotApplicableError(
                "no background rows are stored with this model; "
                "give some, or publish it with reference=X and keep_rows=True"
            )
        return self.model.reference.background

    def _checked_base(self, base_margin: Any, rows: int) -> Floats:
        outputs = self.model.trees.outputs
        problem = f"base_margin must be finite numbers of shape ({rows}, {outputs})"
        try:
            base = np.asarray(base_margin, np.float64)
        except (TypeError, ValueError):
            raise InputError(problem) from None
        base = base[:, None] if base.ndim == 1 else base
        if base.shape != (rows, outputs) or not np.isfinite(base).all():
            raise InputError(problem)
        return base
