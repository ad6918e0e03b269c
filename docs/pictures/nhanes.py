"""Draws the pictures of docs/mortality-example.md, and prints its figures.

python docs/pictures/nhanes.py FOLDER, where FOLDER holds NHANESI_subset_X.csv and _y.csv
"""

import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

import weald

BLUE, ORANGE, GREY = "#2166ac", "#d6600d", "#9aa3ad"
plt.rcParams.update(
    {"axes.spines.top": False, "axes.spines.right": False, "axes.titlelocation": "left"}
)


def read(folder):
    X = pd.read_csv(folder / "NHANESI_subset_X.csv", index_col=0)
    X["Sex"] = X["Sex"].map({1: "male", 2: "female"}).astype("category")
    # Years of follow-up, negative for those who were alive when it ended.
    years = pd.read_csv(folder / "NHANESI_subset_y.csv", index_col=0)["y"]
    known = (years > 0) | (years < -10)
    return X[known], years[known].between(0, 10)


def save(figure, name):
    figure.savefig(Path(__file__).with_name(f"nhanes-{name}.png"), dpi=110, bbox_inches="tight")


def draw_importance(forest, X, died):
    shuffled = forest.permutation_importance(X, died, repeats=20)
    table = pd.DataFrame(
        {
            "Mean |SHAP|, log-odds": forest.importance("mean_abs_shap"),
            "Share of gain": forest.importance("gain"),
            "Rise in log loss when shuffled": shuffled.mean,
        }
    ).sort_values("Mean |SHAP|, log-odds")
    figure, panels = plt.subplots(1, 3, figsize=(10, 4.4), sharey=True)
    for panel, title in zip(panels, table, strict=True):
        spread = pd.Series(shuffled.deviation)[table.index] if "shuffled" in title else None
        panel.barh(table.index, table[title], xerr=spread, color=BLUE)
        panel.set_title(title, size=11)
    save(figure, "importance")


def draw_person(forest, person):
    explained = forest.shap(person)
    top = explained.top(7)
    values = [top.rest[0, 0], *top.values[0, ::-1, 0]]
    shown = person.iloc[0, top.features[0, ::-1, 0]]
    names = [
        f"{name} = {value if isinstance(value, str) else f'{value:.4g}'}"
        for name, value in shown.items()
    ]
    starts = explained.base[0] + np.cumsum([0, *values[:-1]])
    figure, panel = plt.subplots(figsize=(7.5, 3.6))
    colours = [ORANGE if value > 0 else BLUE for value in values]
    bars = panel.barh(["All other features", *names], values, left=starts, color=colours)
    panel.bar_label(bars, [f"{value:+.2f}" for value in values], padding=3)
    panel.axvline(explained.base[0], color=GREY, linestyle=":")
    panel.use_sticky_edges = False
    panel.margins(x=0.12)
    risk = forest.predict_proba(person)[0, 1]
    panel.set(
        xlabel="Log-odds of death within ten years",
        title=f"From the base (dotted) to a risk of {risk:.0%}",
    )
    save(figure, "person")
    alike = forest.neighbors(person, 20)
    print(f"Of the 20 nearest, {alike.labels.sum()} died.")
    print(forest.decision_path(person, tree=0)[0])


def draw_interaction(forest, X):
    age, sex = X.columns.get_loc("Age"), X.columns.get_loc("Sex")
    pair = 2 * forest.shap_interactions(X).values[:, age, sex, 0]
    figure, panel = plt.subplots(figsize=(7.5, 3.6))
    for name, colour, marker in (("male", ORANGE, "^"), ("female", BLUE, "o")):
        own = (X["Sex"] == name).to_numpy()
        panel.scatter(X["Age"][own], pair[own], s=9, c=colour, marker=marker, label=name, alpha=0.6)
    panel.axhline(0, color=GREY, linewidth=1)
    panel.legend(frameon=False, markerscale=2)
    panel.set(
        xlabel="Age", ylabel="Log-odds", title="What age and sex add together, beyond each alone"
    )
    save(figure, "interaction")


def draw_subgroups(forest, X, died):
    similarity = forest.similarity(X)
    links = hierarchy.linkage(squareform(1 - similarity), "ward")
    order, groups = hierarchy.leaves_list(links), hierarchy.fcluster(links, 5, "maxclust")
    figure, panel = plt.subplots(figsize=(5.4, 4.6))
    image = panel.imshow(similarity[np.ix_(order, order)], cmap="Blues")
    figure.colorbar(image, ax=panel, location="left", label="Share of trees with a leaf in common")
    people = X.assign(died=died, men=X["Sex"] == "male").iloc[order].reset_index(drop=True)
    middles, labels = [], []
    for _, group in people.groupby(groups[order]):
        middles.append(np.mean(group.index))
        labels.append(
            f"{len(group)} people, median age {group['Age'].median():.0f}, "
            f"{group['men'].mean():.0%} men,\n"
            f"systolic BP {group['Systolic BP'].median():.0f}: {group['died'].mean():.0%} died"
        )
    panel.yaxis.tick_right()
    panel.set(xticks=[], yticks=middles, yticklabels=labels)
    save(figure, "subgroups")


def main(folder):
    train, test, train_died, test_died = train_test_split(*read(folder), random_state=0)
    model = LGBMClassifier(
        n_estimators=300, learning_rate=0.02, num_leaves=12, min_child_samples=50, verbose=-1
    )
    model.fit(train, train_died)
    with tempfile.TemporaryDirectory() as registry:
        weald.publish(
            registry, "mortality", model, reference=train, labels=train_died, keep_rows=True
        )
        forest = weald.load(registry, "mortality")
    risk = forest.predict_proba(test)[:, 1]
    print(
        len(train),
        len(test),
        f"died {test_died.mean():.1%}, AUC {roc_auc_score(test_died, risk):.3f}",
    )
    draw_importance(forest, test, test_died)
    draw_person(forest, test.iloc[[np.argmax(risk * (test["Age"] < 58))]])
    draw_interaction(forest, test)
    draw_subgroups(forest, test, test_died)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
