"""Every score against the brute-force oracle, on awkward tables."""

import oracle
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import (
    CONTEXTS,
    check_counts,
    check_cut,
    check_gain,
    check_selection,
    check_tally,
    close_to,
    draw_case,
    in_context,
    rows_of,
)

import polars_gini as pg

EXPRESSION_CONTEXTS = st.sampled_from([name for name in CONTEXTS if not name.startswith("rank")])


@st.composite
def cases(draw):
    return draw_case(lambda choices: draw(st.sampled_from(choices)))


@pytest.mark.parametrize("context", CONTEXTS)
@given(case=cases())
def test_gain(case, backend, context):
    check_gain(case, backend, context)


@given(case=cases(), context=EXPRESSION_CONTEXTS)
def test_best_split(case, backend, context):
    check_cut(case, backend, context)


@given(case=cases(), context=EXPRESSION_CONTEXTS)
def test_impurity(case, context):
    frame = case.frame.with_columns(y="x")
    weights = "w" if "w" in frame else None
    for criterion, function in ("gini", pg.gini_impurity), ("entropy", pg.entropy):
        for part, value in in_context(frame, function("x", weights=weights), context):
            rows = oracle.usable([(None, x, w) for x, _, w in rows_of(part)])
            assert value == close_to(
                oracle.impurity(rows, criterion) if rows else None, [], criterion
            )


@given(case=cases(), context=EXPRESSION_CONTEXTS)
def test_remainder(case, backend, context):
    frame, options = case.frame, case.options
    if case.criterion == "variance":
        frame = frame.with_columns(pl.col("y").fill_nan(None).cast(pl.String))
    weights = "w" if "w" in frame else None
    expr = pg.gini_remainder("x", "y", weights=weights, backend=backend, **options)
    for part, value in in_context(frame, expr, context):
        rows = oracle.usable(rows_of(part))
        expected = oracle.impurity(rows) - oracle.best(rows, **options).gain if rows else None
        assert value == close_to(expected, rows, "gini")


@given(case=cases())
def test_branch_parts_add_up_to_the_remainder(case, backend):
    frame, criterion, options = case
    rows = oracle.usable(rows_of(frame))
    if not rows:
        return
    weights = "w" if "w" in frame else None
    table = pg.branch_table(
        frame, "x", "y", weights=weights, criterion=criterion, backend=backend, **options
    )
    left = oracle.impurity(rows, criterion) - oracle.best(rows, criterion=criterion, **options).gain
    assert table["remainder"].sum() == close_to(left, rows, criterion)
    assert table["rows"].sum() == len(rows)
    assert table["share"].sum() == pytest.approx(1)


@given(
    rows=st.lists(
        st.tuples(st.none() | st.integers(0, 10**6), st.integers(0, 3), st.integers(0, 2)),
        max_size=15,
    ),
    is_weighted=st.booleans(),
    context=EXPRESSION_CONTEXTS,
)
def test_gini_coefficient(rows, is_weighted, context):
    frame = pl.DataFrame(rows, dict.fromkeys("xwg", pl.Int64), orient="row").sort("g")
    expr = pg.gini_coefficient("x", weights="w" if is_weighted else None)
    for part, value in in_context(frame, expr, context):
        expected = oracle.coefficient(part["x"], part["w"] if is_weighted else [1] * part.height)
        assert value == close_to(expected, [], "gini")


@pytest.mark.parametrize("check", [check_counts, check_tally, check_selection])
@given(case=cases(), data=st.data())
def test_counts_tallies_and_selection(case, data, backend, check):
    check(case, backend, lambda choices: data.draw(st.sampled_from(choices)))
