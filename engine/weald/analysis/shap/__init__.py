"""SHAP values: each feature's share of one row's answer."""

from weald.analysis.shap.explainer import Explainer
from weald.analysis.shap.explanation import Explanation, TopFeatures

__all__ = ["Explainer", "Explanation", "TopFeatures"]
