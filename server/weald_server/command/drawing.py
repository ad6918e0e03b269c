"""Draws one tree of a model as lines of text."""

from collections.abc import Iterator

from weald.analysis.decision_path import question
from weald.errors import InputError
from weald.model import Model


def draw_tree(model: Model, tree: int, depth: int, unicode: bool = True) -> Iterator[str]:
    """Down to `depth` questions. Under each, "yes" comes first."""
    trees = model.trees
    if not 0 <= tree < trees.count:
        raise InputError(f"the tree must be from 0 to {trees.count - 1}")
    tee, corner, bar = ("├─ ", "└─ ", "│  ") if unicode else ("|- ", "`- ", "|  ")
    waiting = [(int(trees.topology.root[tree]), "", "", 0)]
    while waiting:
        node, lead, indent, level = waiting.pop()
        if node < 0:
            yield lead + _leaf(model, tree, ~node)
        elif level == depth:
            yield f"{lead}... {_leaves_below(model, node):,} leaves"
        else:
            asked = question(model, node)
            yield lead + asked.text
            has_gaps = model.schema.features[trees.feature[node]].allow_missing
            for answer, branch, below in (("no", corner, "   "), ("yes", tee, bar)):
                right = asked.right_is_yes == (answer == "yes")
                if has_gaps and not asked.about_missing and right == trees.missing_right[node]:
                    answer += ", or missing"
                child = int(trees.children[node, int(right)])
                waiting.append((child, f"{indent}{branch}{answer}: ", indent + below, level + 1))


def _leaves_below(model: Model, node: int) -> int:
    first = last = node
    while first >= 0:
        first = model.trees.children[first, 0]
    while last >= 0:
        last = model.trees.children[last, 1]
    return int(~last - ~first + 1)


def _leaf(model: Model, tree: int, leaf: int) -> str:
    trees, targets = model.trees, model.schema.targets
    values, classes = trees.leaf_value[leaf], targets[0].classes
    if trees.ensemble == "bagged" and len(targets) == 1 and len(classes) == len(values) > 1:
        text = f"{classes[values.argmax()]} ({values.max():.0%})"
    elif trees.ensemble == "bagged" or trees.tree_weight is not None:
        text = ", ".join(f"{value:.4g}" for value in values)
    else:
        text = ", ".join(f"{value:+.4g}" for value in values)
        if len(values) < trees.outputs:
            text += f" to margin {trees.tree_output[tree]}"
    return text if trees.leaf_cover is None else f"{text}, weight {trees.leaf_cover[leaf]:,.6g}"
