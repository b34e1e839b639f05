"""Held-out scores for binary and survival outcomes."""

import numpy as np

from robustsparse.arrays import Floats
from robustsparse.losses.base import Loss
from robustsparse.losses.cox.loss import CoxLoss
from robustsparse.losses.cox.survival import SurvivalTimes
from robustsparse.tuning.held_out import Fold
from robustsparse.tuning.scoring import FoldScoring, RowScoring


def _misclassified(loss: Loss, linear: Floats) -> Floats:
    return 1.0 * ((linear + loss.offset > 0) != loss.response)


def _auc(loss: Loss, fold: Fold, linear: Floats) -> tuple[Floats, float]:
    rows = fold.test
    events, weights = loss.response[rows], fold.test_weights(loss)
    # It is the concordance when the events happen at once and the others never.
    times = SurvivalTimes(1 - events, events)
    scores = times.concordance(linear[:, rows] + loss.offset[rows], weights)
    return scores, (weights @ events) * (weights @ (1 - events)) / weights.sum()


def _partial_deviance(loss: Loss, fold: Fold, linear: Floats) -> tuple[Floats, float]:
    """Score what the test rows add to the training rows' partial likelihood.

    This is the rule of Verweij and van Houwelingen (1993). The test rows alone would
    make risk sets too small to use.
    """
    training = fold.training
    assert isinstance(loss, CoxLoss)
    assert isinstance(training, CoxLoss)
    trained = float(loss.unit_weights @ training.counts)
    test_weights = fold.test_weights(loss) * loss.nobs
    used, tested = training.weights * trained, test_weights.sum()
    used[fold.test] += test_weights
    both = loss if used.all() else loss.reweighted(used / used.sum())
    added = both.partial_likelihood(linear, trained + tested)
    added -= training.partial_likelihood(linear, trained)
    return -2 * added / tested, tested


def _concordance(loss: Loss, fold: Fold, linear: Floats) -> tuple[Floats, float]:
    assert isinstance(loss, CoxLoss)
    weights = np.zeros(loss.weights.size)
    weights[fold.test] = fold.test_weights(loss)
    scores = loss.times.concordance(linear + loss.offset, weights)
    return scores, 0.0 if np.isnan(scores[0]) else float(weights @ loss.response)


MISCLASSIFICATION = RowScoring("misclassification", errors=_misclassified)
AUC = FoldScoring("AUC", greater_is_better=True, score=_auc)
PARTIAL_DEVIANCE = FoldScoring("partial deviance", score=_partial_deviance)
CONCORDANCE = FoldScoring("concordance", greater_is_better=True, score=_concordance)
