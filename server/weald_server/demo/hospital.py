"""A simulated hospital, with the three faults that Lundberg et al. (2020) found in a real one.

No real patient is behind any of it.
"""

from typing import Any, NamedTuple

import numpy as np

Columns = dict[str, Any]

DAYS = 182
_CASES_A_DAY = 140

# What each adds to a procedure's minutes.
_PROCEDURES = {
    "appendectomy": 70,
    "cardiac ablation": 135,
    "gallbladder removal": 85,
    "hernia repair": 75,
    "hip replacement": 115,
    "knee replacement": 105,
}
_ROOMS = {
    "OR 1": 0,
    "OR 2": -4,
    "OR 3": -16,
    "OR 4": 5,
    "OR 5": -8,
    "OR 6": 16,
    "OR 7": 9,
    "OR 8": 0,
}
_ANAESTHESIA = {"general": 22, "regional": 0, "sedation": -18}
_ANAESTHESIA_SHARES = (0.5, 0.3, 0.2)
_NOISE_MINUTES = 14


class Fault(NamedTuple):
    day: int
    feature: str
    story: str


SLOW_CHANGE = Fault(56, "procedure", "Cardiac ablations start to get a little quicker each week.")
SWAP = Fault(105, "operating room", "The labels of OR 3 and OR 6 are swapped.")
BLANK = Fault(154, "anaesthesia", "A new form leaves the anaesthesia field blank in 7 cases of 10.")
FAULTS = (SLOW_CHANGE, SWAP, BLANK)


class Cases(NamedTuple):
    rows: Columns
    outcomes: Any


def surgeries(count: int, rng: np.random.Generator, day: int = 0) -> Cases:
    """Operations as the records show them on `day`, and the minutes that they took."""
    procedure, usual = _draw(_PROCEDURES, count, rng)
    room, room_minutes = _draw(_ROOMS, count, rng)
    anaesthesia, anaesthesia_minutes = _draw(_ANAESTHESIA, count, rng, _ANAESTHESIA_SHARES)
    age = rng.normal(58, 16, count).clip(18, 95).round()
    body_mass = rng.lognormal(3.3, 0.17, count).round(1)
    experience = rng.integers(1, 31, count)
    emergency = rng.random(count) < 0.15
    minutes = usual + room_minutes + anaesthesia_minutes + rng.normal(0, _NOISE_MINUTES, count)
    minutes += 0.25 * (age - 58) + 1.2 * (body_mass - 27) - 0.6 * (experience - 15) + 12 * emergency

    minutes -= (procedure == "cardiac ablation") * 0.3 * max(day - SLOW_CHANGE.day, 0)
    if day >= SWAP.day:
        room = np.select([room == "OR 3", room == "OR 6"], ["OR 6", "OR 3"], room)
    if day >= BLANK.day:
        anaesthesia = np.where(rng.random(count) < 0.7, None, anaesthesia.astype(object))
    rows = {
        "procedure": procedure,
        "operating room": room,
        "anaesthesia": anaesthesia,
        "admission": np.where(emergency, "emergency", "planned"),
        "age": age,
        "body mass index": body_mass,
        "surgeon's years": experience,
    }
    return Cases(rows, minutes.clip(15).round())


def discharges(count: int, rng: np.random.Generator, day: int = 0) -> Cases:
    """Patients going home, and whether they came back. Nothing goes wrong with these records."""
    age = rng.normal(64, 15, count).clip(18, 99).astype(int)
    nights, admissions = rng.geometric(0.25, count), rng.poisson(0.9, count)
    medicines = rng.poisson(6, count)
    risk = 0.03 * (age - 64) + 0.15 * nights + 0.9 * admissions + 0.15 * medicines
    rows = {"age": age, "nights": nights, "admissions": admissions, "medicines": medicines}
    return Cases(rows, np.where(risk + rng.logistic(size=count) > 3.6, "readmitted", "home"))


def cases_today(rng: np.random.Generator) -> int:
    return int(rng.poisson(_CASES_A_DAY))


def _draw(
    minutes: dict[str, int],
    count: int,
    rng: np.random.Generator,
    shares: tuple[float, ...] | None = None,
) -> tuple[Any, Any]:
    drawn = rng.choice(len(minutes), count, p=shares)
    return np.array(list(minutes))[drawn], np.array(list(minutes.values()))[drawn]
