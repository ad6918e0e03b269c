"""SHAP values beside shap, XGBoost, LightGBM and oneDAL, on one core."""

from benchmarks import timing  # isort: skip

from collections.abc import Callable

import lightgbm
import numpy as np
import shap
import xgboost

import weald
from benchmarks import peers, report, workloads
from benchmarks.report import Cell

BACKGROUND_ROWS = 100


def path_dependent_peers(work: workloads.Workload, interactions: bool) -> dict[str, Callable]:
    model, flag = work.model, "pred_interactions" if interactions else "pred_contribs"
    onedal = peers.onedal_model(work)
    found = {"oneDAL": lambda rows: onedal.predict(rows, **{flag: True})}
    # The shap package hands boosted models to their own library, except LightGBM's interactions.
    if isinstance(model, xgboost.XGBModel):
        booster = model.get_booster()
        return found | {
            "XGBoost": lambda rows: booster.predict(xgboost.DMatrix(rows), **{flag: True})
        }
    if isinstance(model, lightgbm.LGBMModel) and not interactions:
        return found | {"LightGBM": lambda rows: model.booster_.predict(rows, pred_contrib=True)}
    explainer = shap.TreeExplainer(model)
    if interactions:
        return found | {"shap": explainer.shap_interaction_values}
    return found | {"shap": lambda rows: explainer.shap_values(rows, check_additivity=False)}


def measure(name: str) -> list[Cell]:
    work = workloads.workload(name)
    forest, background = weald.convert(work.model), work.training[:BACKGROUND_ROWS]
    cells = []

    def race(
        kind: str, ours: Callable, rivals: dict[str, Callable], targets: dict[int, float]
    ) -> None:
        for size, target in targets.items():
            seconds = timing.race({"Weald": ours, **rivals}, timing.batches(work.unseen, size), 3)
            cells.append(Cell(f"{name}: {kind}", size, seconds, target))
            print(cells[-1], flush=True)

    if "Random forest" in name:
        race("values", forest.shap, path_dependent_peers(work, False), {1: 2, 32: 10})
        return cells
    race("values", forest.shap, path_dependent_peers(work, False), {1: 5, 32: 20, 128: 20})
    race("interactions", forest.shap_interactions, path_dependent_peers(work, True), {1: 5})

    explainer = shap.TreeExplainer(work.model, background)
    race(
        "interventional",
        lambda rows: forest.shap(rows, background=background),
        {"shap": lambda rows: explainer.shap_values(rows, check_additivity=False)},
        {1: 5, 32: 5},
    )
    of_loss = shap.TreeExplainer(work.model, background, model_output="log_loss")
    labels = np.array(work.unseen_labels[:32])
    race(
        "loss",
        lambda rows: forest.loss_shap(rows, labels[: len(rows)], background=background),
        {"shap": lambda rows: of_loss.shap_values(rows, labels[: len(rows)])},
        {1: 5, 32: 5},
    )
    return cells


if __name__ == "__main__":
    cells = [cell for name in workloads.STANDARD for cell in measure(name)]
    report.write_section("explain", report.ratio_table(cells))
