"""The numbers that results compute on first use, and that a file holds as they were."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields as fields_of
from typing import Any, NamedTuple, TypeVar

from robustsparse.inference.evidence import Evidence
from robustsparse.inference.sandwich import TermTest
from robustsparse.inference.signals import Signal
from robustsparse.losses.cox.loss import BaselineHazard
from robustsparse.records import lazy
from robustsparse.report.summary import Summary, Table
from robustsparse.saving.fields import Fields

Holder = TypeVar("Holder")


def _same(value: Any) -> Any:
    return value


class Stored(NamedTuple):
    """The attribute behind a table, and how its value becomes plain data and back."""

    attribute: str
    to_plain: Callable[[Any], Any] = _same
    from_plain: Callable[[Any], Any] = _same


def _fields(record: Any) -> Fields:
    return {field.name: getattr(record, field.name) for field in fields_of(record)}


def _describe_summary(summary: Summary) -> Fields:
    return _fields(summary) | {"tables": list(map(_fields, summary.tables))}


def _rebuild_summary(fields: Fields) -> Summary:
    tables: Fields = {"tables": [Table(**table) for table in fields["tables"]]}
    return Summary(**fields | tables)


def _describe_evidence(evidence: Evidence) -> Fields:
    fields = _fields(evidence)
    signals, tests = fields["signals"], fields["term_tests"]
    return fields | {
        "signals": signals and [signal._asdict() for signal in signals],
        "term_tests": tests and [test._asdict() for test in tests],
    }


def _rebuild_evidence(fields: Fields) -> Evidence:
    signals, tests = fields["signals"], fields["term_tests"]
    joint: Fields = {
        "signals": signals and [Signal(**signal) for signal in signals],
        "term_tests": tests and [TermTest(**test) for test in tests],
    }
    return Evidence(**fields | joint)


# These have the names of the public attributes.
PUBLIC = """
nobs llf convex cv scale sparsity prsquared null_deviance pearson_chi2 diverging
n_events concordance raw_scale outliers
"""
TABLES = {name: Stored(name) for name in PUBLIC.split()} | {
    "summary": Stored("_usual_summary", _describe_summary, _rebuild_summary),
    "tests": Stored("_evidence", _describe_evidence, _rebuild_evidence),
    "local_mfdr": Stored("_local_rates"),
    "expected_false_and_mfdr": Stored("_false_discoveries"),
    "gradient_and_twins": Stored("_pulls"),
    "residual_and_total_rms": Stored("_spreads"),
    "held_out_quantiles": Stored("_error_quantiles"),
    "mean_by_stratum": Stored("_stratum_means"),
    "baseline_hazard": Stored(
        "_baseline", BaselineHazard._asdict, lambda fields: BaselineHazard(**fields)
    ),
}


def is_at_hand(holder: Any, attribute: str, complete: bool) -> bool:
    """Tell whether a lazy attribute has a value, after computing it if `complete`."""
    if not isinstance(getattr(type(holder), attribute, None), lazy):
        return False
    if complete:
        with suppress(
            ValueError
        ):  # What a fit cannot give, it will refuse once loaded.
            getattr(holder, attribute)
    return attribute in vars(holder)


def describe_tables(holder: Any, complete: bool) -> Fields:
    """Return the tables computed so far, or if it is to be `complete`, all of them."""
    return {
        name: stored.to_plain(vars(holder)[stored.attribute])
        for name, stored in TABLES.items()
        if is_at_hand(holder, stored.attribute, complete)
    }


def with_tables(holder: Holder, tables: Fields) -> Holder:
    """Undo `describe_tables`."""
    for name, plain in tables.items():
        vars(holder)[TABLES[name].attribute] = TABLES[name].from_plain(plain)
    return holder
