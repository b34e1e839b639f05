"""Splitting the search for q inliers by the pigeonhole principle.

The rows are dealt into blocks, each with a quota. If every block fell short of its
quota there would be under q inliers, so some block is the first to meet it. That
gives one small search for each block, in place of one large one.
"""

import numpy as np

from robustsparse.arrays import Floats, Ints


def block_quotas(keep: int, width: int) -> Ints:
    """Return quotas of about p + 2, just enough rows to rule each other out."""
    short = keep - 1
    count = max(1, round(short / (width + 1)))
    return 1 + (short + np.arange(count)[::-1]) // count


def deal_rows(resid: Floats, quotas: Ints) -> Ints:
    """Return each row's block, with like shares of large residuals in every block."""
    edges = np.cumsum(quotas) * resid.size // quotas.sum()
    counts = np.diff(edges, prepend=0)
    places = np.concatenate([(np.arange(count) + 0.5) / count for count in counts])
    dealt = np.repeat(np.arange(counts.size), counts)[np.argsort(places, kind="stable")]
    block_of = np.empty(resid.size, dtype=np.int64)
    block_of[np.argsort(np.abs(resid), kind="stable")] = dealt
    return block_of
