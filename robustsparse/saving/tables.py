"""The numbers that results compute on first use, and that a file holds as they were."""

import math
from contextlib import suppress
from dataclasses import fields as fields_of
from typing import Any, TypeVar

from robustsparse.data.naming import Naming
from robustsparse.inference.evidence import Evidence
from robustsparse.inference.sandwich import TermTest
from robustsparse.inference.signals import Signal
from robustsparse.losses.cox.loss import BaselineHazard
from robustsparse.records import lazy
from robustsparse.report.summary import Summary, Table
from robustsparse.results.penalized import PenalizedResults
from robustsparse.saving.fields import Fields, pick

Holder = TypeVar("Holder")

# The most entries of a design that a save cross-validates for `get_prediction`.
LARGEST_REFITTED = 10**8


def _fields(record: Any) -> Fields:
    return {field.name: getattr(record, field.name) for field in fields_of(record)}


def _describe_summary(summary: Summary) -> Fields:
    return _fields(summary) | {
        "tables": list(map(_fields, summary.tables)),
        "naming": pick(summary.naming, "terms references pooled"),
    }


def _rebuild_summary(fields: Fields) -> Summary:
    parts: Fields = {
        "tables": [Table(**table) for table in fields["tables"]],
        "naming": Naming(**fields.get("naming", {})),
    }
    return Summary(**fields | parts)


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
n_events concordance raw_scale outliers family_parameter heritability
residual_heritability rsquared_cv
"""
# The attribute behind each table.
TABLES = {name: name for name in PUBLIC.split()} | {
    "summary": "_usual_summary",
    "tests": "_evidence",
    "marginal_statistics": "_marginal_statistics",
    "joint_tests": "_column_tests",
    "local_mfdr": "_local_rates",
    "expected_false_and_mfdr": "_false_discoveries",
    "gradient_and_twins": "_gradient_and_twins",
    "residual_and_total_rms": "_residual_and_total_rms",
    "held_out_quantiles": "_error_quantiles",
    "ridge_df": "_ridge_df",
    "mean_by_stratum": "_stratum_means",
    "baseline_hazard": "_baseline",
    "proportional_hazards": "_usual_hazards_test",
}
# How the tables that are not plain data become so, and how they come back.
CONVERTERS: dict[str, Any] = {
    "summary": (_describe_summary, _rebuild_summary),
    "tests": (_describe_evidence, _rebuild_evidence),
    "baseline_hazard": (BaselineHazard._asdict, lambda parts: BaselineHazard(**parts)),
}


def is_at_hand(holder: Any, attribute: str, complete: bool) -> bool:
    """Tell whether a lazy attribute has a value, after computing it if `complete`."""
    if not isinstance(getattr(type(holder), attribute, None), lazy):
        return False
    if complete:
        with suppress(ValueError):  # What it cannot give, it will refuse once loaded.
            getattr(holder, attribute)
    return attribute in vars(holder)


def _is_too_dear(holder: Any, name: str) -> bool:
    """Tell whether a table needs a cross-validation of a large fit that had none."""
    if name != "held_out_quantiles" or not isinstance(holder, PenalizedResults):
        return False
    has_folds = holder.tuning and holder.tuning.n_folds
    return not has_folds and math.prod(holder.problem.matrix.shape) > LARGEST_REFITTED


def describe_tables(holder: Any, complete: bool) -> Fields:
    """Return the tables computed so far, or if it is to be `complete`, all of them."""
    tables = {}
    for name, attribute in TABLES.items():
        # A later release might compute the tests otherwise, so they are always stored.
        is_wanted = name == "tests" or (complete and not _is_too_dear(holder, name))
        if is_at_hand(holder, attribute, is_wanted):
            value = vars(holder)[attribute]
            tables[name] = CONVERTERS[name][0](value) if name in CONVERTERS else value
    return tables


def with_tables(holder: Holder, tables: Fields) -> Holder:
    """Undo `describe_tables`."""
    for name, plain in tables.items():
        value = CONVERTERS[name][1](plain) if name in CONVERTERS else plain
        vars(holder)[TABLES[name]] = value
    return holder
