"""Write customers.csv and next-month.csv: a made-up shop's customers, in four segments."""

from pathlib import Path

import numpy as np
import polars as pl


def customers(seed, n=2000, drift=0.0):
    """The table, and each row's segment. `drift` raises recency and basket by about that share."""
    rng = np.random.default_rng(seed)
    segment = rng.choice(4, n, p=[0.3, 0.27, 0.23, 0.2])

    def by_segment(*values):
        return np.array(values)[segment]

    basket = rng.lognormal(np.log(by_segment(60, 45, 22, 170)) + drift, 0.25).round(2)
    uses_app = rng.random(n) < by_segment(0.8, 0.3, 0.6, 0.1)
    table = {
        "customer_id": 10_000 * (seed + 1) + np.arange(n),
        "recency": rng.lognormal(np.log(by_segment(12, 160, 25, 45)) + drift, 0.4).round(),
        "orders": 1 + rng.poisson(by_segment(22, 1.5, 9, 3)),
        "basket": basket,
        "basket_usd": (1.1 * basket).round(2),
        "coupon": 1 * (rng.random(n) < by_segment(0.2, 0.2, 0.9, 0.05)),
        "channel": np.where(uses_app, "app", rng.choice(["web", "shop"], n)),
        "age": np.where(rng.random(n) < 0.05, np.nan, rng.normal(42, 12, n).clip(18).round()),
        "region": rng.choice(["north", "south", "east", "west"], n),
        "churn": 1 * (rng.random(n) < by_segment(0.03, 0.6, 0.15, 0.2)),
    }
    return pl.DataFrame(table, nan_to_null=True), segment


if __name__ == "__main__":
    customers(0, 1000)[0].write_csv(Path(__file__).with_name("customers.csv"))
    customers(1, 1000, drift=0.08)[0].write_csv(Path(__file__).with_name("next-month.csv"))
