"""Random forests of every shape that the format allows, and the plain way through them."""

import numpy as np

from weald.conversion.nodes import NodeTree, flatten
from weald.model import Feature, Head, Model, Schema, Target


def goes_right(model, split, value):
    trees = model.trees
    if np.isnan(value):
        return bool(trees.missing_right[split])
    if model.is_category[trees.feature[split]]:
        byte, bit = divmod(int(value), 8)
        return bool(trees.category_sets[int(trees.threshold[split]) + byte] >> bit & 1)
    return bool(value > trees.threshold[split])


def reference_leaves(model, encoded):
    trees = model.trees
    leaves = np.empty((len(encoded), trees.count), int)
    for row, values in enumerate(encoded):
        for tree, node in enumerate(trees.topology.root):
            while node >= 0:
                side = goes_right(model, node, values[trees.feature[node]])
                node = trees.children[node, int(side)]
            leaves[row, tree] = ~node
    return leaves


def reference_margins(model, leaves):
    trees = model.trees
    sums = np.zeros((len(leaves), trees.outputs))
    for tree, output in enumerate(trees.tree_output):
        sums[:, output : output + trees.width] += trees.leaf_value[leaves[:, tree]]
    return sums / trees.divisor + trees.base


def random_tree(rng, features, splits, width, output, chain=0.2):
    """`chain` is the chance that a split hangs under the newest one, which makes trees deep."""
    nodes = 2 * splits + 1
    tree = NodeTree(
        left=np.full(nodes, -1),
        right=np.full(nodes, -1),
        feature=rng.integers(len(features), size=nodes),
        threshold=rng.choice([*rng.normal(size=30).round(1), -np.inf, np.inf, 0.0, -0.0], nodes),
        missing_right=rng.random(nodes) < 0.5,
        value=rng.normal(size=(nodes, width)),
        cover=rng.integers(1, 100, nodes).astype(float),
        gain=rng.random(nodes),
        output=output,
    )
    open_leaves = [0]
    for split in range(splits):
        node = open_leaves.pop(-1 if rng.random() < chain else rng.integers(len(open_leaves)))
        tree.left[node], tree.right[node] = 2 * split + 1, 2 * split + 2
        open_leaves += rng.permutation([2 * split + 1, 2 * split + 2]).tolist()
        feature = features[tree.feature[node]]
        if feature.kind == "category":
            tree.right_categories[node] = rng.random(len(feature.categories) + 1) < rng.random()
    return tree


def random_model(seed, sizes, numbers=4, categories=(), width=1, groups=1, chain=0.2):
    """A regression with a tree for each of `sizes`, and a feature for each of `categories`."""
    rng = np.random.default_rng(seed)
    features = [Feature(f"n{index}") for index in range(numbers)] + [
        Feature(f"c{index}", "category", tuple(rng.permutation(count).tolist()))
        for index, count in enumerate(categories)
    ]
    features = tuple(features[index] for index in rng.permutation(len(features)))
    outputs = width * groups
    trees = flatten(
        [
            random_tree(rng, features, size, width, width * rng.integers(groups), chain)
            for size in sizes
        ],
        base=rng.normal(size=outputs),
        divisor=rng.integers(1, 4, outputs).astype(float),
        ensemble="boosted",
    )
    targets = tuple(Target((Head(first),)) for first in range(outputs))
    return Model(Schema("regression", features, targets), trees)


def awkward_rows(model, count, seed=0):
    """Rows made of thresholds, their float neighbours, gaps, infinities and unseen categories."""
    rng = np.random.default_rng(seed)
    columns = []
    for index, feature in enumerate(model.schema.features):
        if feature.kind == "category":
            pool = [*feature.categories, -1, 0.5, 1e9]
        else:
            at = model.trees.threshold[model.trees.feature == index]
            pool = [*at, *np.nextafter(at, np.inf), *np.nextafter(at, -np.inf), np.inf, -np.inf]
        columns.append(np.where(rng.random(count) < 0.1, np.nan, rng.choice(pool, count)))
    return np.column_stack(columns).astype(float)
