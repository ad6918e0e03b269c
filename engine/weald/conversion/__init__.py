from pathlib import Path
import json
from weald.conversion import scikit, xgboost, lightgbm, ubjson


def to_model(model, link=None):
    library = type(model).__module__.split(".")[0]
    if isinstance(model, str | Path):
        content = Path(model).read_bytes()
        if content.startswith(b"tree"):
            return lightgbm.from_text(content.decode(), link).model
        return xgboost.from_document(
            (ubjson if content.startswith(b"{L") else json).loads(content), link
        ).model
    if library == "sklearn":
        return scikit.READERS[type(model).__name__](model).model
    return {"xgboost": xgboost, "lightgbm": lightgbm}[library].from_object(model, link).model
