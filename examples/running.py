"""Will I go running? One expression, then a ranking."""

import polars as pl

from polars_gini import gini_gain, rank_features

days = pl.DataFrame(
    {
        "weather": ["Sunny", "Rainy", "Sunny", "Rainy", "Rainy", "Sunny", "Rainy"],
        "just_ate": ["yes", "yes", "no", "no", "no", "yes", "no"],
        "late_at_work": ["no", "yes", "yes", "no", "no", "no", "yes"],
        "running": ["yes", "no", "yes", "no", "yes", "yes", "no"],
    }
)

print(days.select(gini_gain("weather", target="running")))
print(rank_features(days, "running").select("rank", "feature", "gain", "adjusted_gain"))
