"""Writes survey.sav: made-up answers of 800 students, who are of three kinds.

python examples/make_survey.py
"""

from pathlib import Path

import numpy as np
import polars as pl
import pyreadstat

ITEMS = {  # the question, and the chance of a yes in each kind
    "alcohol": ("Drank alcohol in the last month", 0.15, 0.92, 0.90),
    "binge": ("Had five drinks or more in a row", 0.04, 0.70, 0.80),
    "smoking": ("Smoked in the last month", 0.05, 0.25, 0.85),
    "cannabis": ("Used cannabis in the last year", 0.03, 0.20, 0.80),
    "parties": ("Goes to parties most weeks", 0.20, 0.85, 0.60),
    "truancy": ("Skipped a day of school", 0.10, 0.15, 0.75),
    "fights": ("Was in a fight", 0.06, 0.08, 0.60),
}
N, REFUSED = 800, 9

rng = np.random.default_rng(0)
age, is_male = rng.integers(14, 19, N), rng.random(N) < 0.5
log_odds = [np.zeros(N), -0.5 + 0.5 * (age - 16), -1.5 + 0.3 * (age - 16) + 0.9 * is_male]
kinds = (np.transpose(log_odds) + rng.gumbel(size=(N, 3))).argmax(1)

columns = {"id": np.arange(1001, 1001 + N), "age": age, "sex": 1 + is_male}
for name, (_, *chances) in ITEMS.items():
    says_yes = rng.random(N) < np.take(chances, kinds)
    columns[name] = np.where(rng.random(N) < 0.02, REFUSED, says_yes)
columns["grade"] = rng.normal(np.take([72, 68, 58], kinds), 10).round()

questions = {name: question for name, (question, *_) in ITEMS.items()}
answers = {name: {0: "No", 1: "Yes", REFUSED: "Refused"} for name in ITEMS}
pyreadstat.write_sav(
    pl.DataFrame(columns).cast(pl.Float64),
    Path(__file__).with_name("survey.sav"),
    column_labels=questions | {"grade": "Mean exam mark a year later"},
    variable_value_labels=answers | {"sex": {1: "Female", 2: "Male"}},
    missing_ranges={name: [REFUSED] for name in ITEMS},
    row_compress=True,
)
