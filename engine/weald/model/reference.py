"""What a model remembers of its reference rows. docs/reference-data.md is its specification."""

from dataclasses import dataclass

import numpy as np

from weald.model.arrays import Floats, require, require_array
from weald.model.schema import Schema
from weald.model.trees import Trees

MAX_BACKGROUND = 200


@dataclass(frozen=True, eq=False)
class Reference:
    rows: int
    mean_abs_shap: Floats | None = None  # (features,)
    background: Floats | None = None  # (up to 200, features) encoded rows; only with keep_rows

    @property
    def holds_records(self) -> bool:
        """Whether anything here describes single rows."""
        return self.background is not None

    def check(self, schema: Schema, trees: Trees) -> None:
        """Refuse a section that does not belong to this schema and these trees."""
        require(self.rows > 0, "the reference has no rows")
        if self.mean_abs_shap is not None:
            require_array("mean_abs_shap", self.mean_abs_shap, np.float64, len(schema.features))
            require(
                np.isfinite(self.mean_abs_shap) & (self.mean_abs_shap >= 0),
                "mean_abs_shap is negative or not finite",
            )
        if self.background is not None:
            _check_background(self.background, schema)


def _check_background(background: Floats, schema: Schema) -> None:
    require_array("background", background, np.float64, None, len(schema.features))
    require(0 < len(background) <= MAX_BACKGROUND, f"background needs 1 to {MAX_BACKGROUND} rows")
    for feature, column in zip(schema.features, background.T, strict=True):
        if feature.kind == "category":
            codes = column[~np.isnan(column)]
            require(
                (codes >= 0) & (codes <= len(feature.categories)) & (codes == np.floor(codes)),
                f"background holds a code that feature {feature.name!r} does not have",
            )
