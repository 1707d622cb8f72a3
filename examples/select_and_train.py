"""From a raw CSV file to a trained model, on features that do not repeat each other."""

from pathlib import Path

import polars as pl
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

import polars_gini as pg

customers = pg.read_table(Path(__file__).with_name("customers.csv"), target="churn")
customers = customers.with_columns(yearly_fee=12 * pl.col("monthly_fee"))  # Says nothing new.
train, test = train_test_split(customers, random_state=0)

# Choose on the training rows alone, so that the test rows stay unseen.
selection = pg.select_features(train, "churn", k=4)
print(selection)
chosen = selection.filter("selected")["feature"]


def for_the_model(rows: pl.DataFrame) -> pl.DataFrame:
    return rows[chosen].cast({pl.String: pl.Categorical, pl.Date: pl.Int32})


model = HistGradientBoostingClassifier(max_depth=2).fit(for_the_model(train), train["churn"])
risk = model.predict_proba(for_the_model(test))[:, 1]
print(f"AUC on unseen rows: {roc_auc_score(test['churn'], risk):.2f}")
