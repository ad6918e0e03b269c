import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from xgboost import XGBRegressor

import weald
from tests.conversion.agreement import data, published
from weald.conversion import scikit
from weald.errors import ConversionError, RowError


def fitted(task="value"):
    kind = RandomForestRegressor if task == "value" else RandomForestClassifier
    return kind(4, random_state=0).fit(*data(0, task))


def test_a_rounding_fault_in_conversion_is_caught(monkeypatch, tmp_path):
    monkeypatch.setattr(scikit, "through_float32", lambda threshold: threshold)
    with pytest.raises(ConversionError, match=r"differ.*made from its thresholds"):
        weald.publish(tmp_path / "registry", "m", fitted())
    assert not (tmp_path / "registry").exists()


def test_a_mismatch_on_one_reference_row_is_named_but_not_quoted():
    model, X = fitted(), data(1)[0]
    X[17, 0] = 123.456
    model.predict = lambda rows, own=model.predict: own(rows) + 1e-7 * (rows[:, 0] == 123.456)
    with pytest.raises(ConversionError, match="1 of 240 reference rows, first on row 17") as caught:
        published(model, reference=X)
    assert "123" not in str(caught.value)


def test_wrong_labels_are_caught():
    model = fitted("binary")
    model.predict = lambda rows: (model.predict_proba(rows)[:, 1] > 0.2).astype(int)
    with pytest.raises(ConversionError, match="differ"):
        published(model)


def test_comparing_nothing_is_a_refusal():
    def refuse(rows):
        raise ValueError(f"bad value {rows[0]}")

    model = fitted()
    model.predict = refuse
    with pytest.raises(ConversionError, match="raised ValueError on every row") as caught:
        published(model, reference=data(1)[0])
    assert "bad value" not in str(caught.value)
    assert caught.value.__context__ is None


def test_a_reference_row_that_is_refused_is_named_by_its_own_number():
    X = np.tile(data(1)[0], (20, 1))  # more than the check samples
    X[[4001, 4002, 4003], 1] = np.inf
    with pytest.raises(RowError, match="row 4001, feature 'x1'"):
        published(fitted(), reference=X)


@pytest.mark.parametrize("size", [1e-6, 1, 1e6])
def test_float32_sums_near_zero_pass_and_a_real_error_does_not(size):
    X, y = data(2, "value")
    y = np.where(np.abs(y) < 1, 0, y) * size
    model = XGBRegressor(n_estimators=100, n_jobs=1).fit(X, y)
    assert published(model, reference=X).model.origin.details["checked_rows"] == 3 * 256 + 240
    model.predict = lambda rows, own=model.predict: own(rows) * 1.001
    with pytest.raises(ConversionError, match="differ"):
        published(model)
