"""Small fits that between them call every kernel, and so fill Numba's cache."""

import warnings
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from scipy import sparse

import robustsparse as rs
from robustsparse.arrays import Floats
from robustsparse.matrices.packed.calls import HEADER


def _data(nobs: int = 80, size: int = 6, effects: int = 2) -> tuple[Floats, Floats]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(nobs, size))
    return X[:, :effects] @ rng.normal(1, 0.5, effects) + rng.normal(size=nobs), X


def _use(model: Any, **options: Any) -> None:
    """Fit a model on one thread, and draw up its summary."""
    str(model.fit(n_jobs=1, progress=False, **options).summary())


def _penalized(kind: type, respond: Callable[[Floats], Any], **options: Any) -> None:
    """Fit tall, wide and sparse data, and then with each option that has own code."""
    y, X = _data()
    wide_y, wide = _data(40, 300)
    _use(kind(respond(y), X, **options), cv=3)
    _use(kind(respond(wide_y), wide, **options), cv=3)
    _use(kind(respond(wide_y), sparse.csc_array(wide * (wide > 1)), **options), cv=3)
    _use(kind(respond(y), X, weights=1.0 + np.arange(y.size) % 3, **options), cv=3)
    _use(kind(respond(y), X, l1_ratio=0, **options), cv=3)
    if kind is not rs.PenalizedQuantReg:
        _use(kind(respond(y), X, groups=np.arange(6) // 2, **options), cv=3)


def _least_squares() -> None:
    _penalized(rs.PenalizedOLS, np.asarray)
    rs.MCP().value(np.ones(2), 1.0)
    y, X = _data(80, 300)
    counts = (X > 0).astype(np.int8) + (X > 1)
    for exog in X.astype(np.float32), np.asfortranarray(X), counts:
        _use(rs.PenalizedOLS(y, exog), cv=3)
    _use(rs.PenalizedOLS(y, counts - (X < -2), missing_code=-1), cv=3)
    # A sparse design that selects this many columns is swept without a Gram matrix.
    rng = np.random.default_rng(0)
    huge = sparse.random(3000, 4000, 0.002, "csc", random_state=rng)
    rs.PenalizedOLS(rng.normal(size=3000), huge, penalty="lasso").fit_path(n_alphas=5)
    if find_spec("bed_reader"):  # Nothing else makes packed genotypes.
        with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            _use(rs.PenalizedOLS(y, _write_genotypes(Path(folder), y.size, 300)), cv=3)


def _write_genotypes(folder: Path, n_samples: int, n_variants: int) -> Any:
    """Write and open random PLINK files, for a multiple of four samples."""
    rng = np.random.default_rng(0)
    codes = rng.choice(4, (n_variants * n_samples // 4, 4), p=[0.1, 0.02, 0.4, 0.48])
    calls = (codes @ 4 ** np.arange(4)).astype(np.uint8)
    (folder / "set.bed").write_bytes(HEADER + calls.tobytes())
    samples = (f"f{i} s{i} 0 0 0 -9\n" for i in range(n_samples))
    variants = (f"1\tv{j}\t0\t{j + 1}\tA\tG\n" for j in range(n_variants))
    (folder / "set.fam").write_text("".join(samples))
    (folder / "set.bim").write_text("".join(variants))
    return rs.read_plink(folder / "set")


def _generalized() -> None:
    _penalized(rs.PenalizedGLM, lambda y: y > 0)
    y, X = _data()
    for family in "poisson", "negativebinomial", "gamma", "tweedie":
        _use(rs.PenalizedGLM(np.ceil(np.exp(y / 2)), X, family=family), cv=3)


def _hazards() -> None:
    _penalized(rs.PenalizedPHReg, np.exp)
    y, X = _data()
    _use(rs.PenalizedPHReg(np.ceil(np.exp(y)), X, strata=np.arange(y.size) % 2), cv=3)


def _huber() -> None:
    _penalized(rs.PenalizedRLM, np.asarray)


def _quantile() -> None:
    _penalized(rs.PenalizedQuantReg, np.asarray)
    rs.PenalizedQuantReg(*_data(600, 130, 100)).fit(alpha=0.04)  # Columns rush in.


def _multinomial() -> None:
    _penalized(rs.PenalizedMNLogit, lambda y: np.digitize(y, [-0.7, 0.7]))


def _mixed() -> None:
    y, X = _data(80, 300)
    clusters = np.arange(y.size) // 4
    _use(rs.PenalizedMixedLM(y + clusters % 5, X, clusters=clusters), cv=3)
    _use(rs.PenalizedMixedLM(y, X, kinship=X @ X.T / 300), cv=3)


def _best_subset() -> None:
    _use(rs.BestSubset(*_data(80, 12)), cv=3)
    _use(rs.BestSubset(*_data(80, 30, 8)), size=5, method="exact")


def _sparse_trimmed() -> None:
    _use(rs.PenalizedLTS(*_data()), cv=3)


def _trimmed() -> None:
    _use(rs.LeastTrimmedSquares(*_data(14, 2)), method="exact")
    _use(rs.LeastTrimmedSquares(*_data(150, 1, 1)), method="exact")
    y, X = _data(200, 2)
    dummies = np.arange(y.size)[:, None] % 40 == np.arange(1, 40)
    _use(rs.LeastTrimmedSquares(y, np.hstack([X, dummies])))


def _least_quantile() -> None:
    # These take the search of subsets, that of boxes, and the heuristic alone.
    _use(rs.LeastQuantile(*_data(31, 2)))
    _use(rs.LeastQuantile(*_data(501, 2)))
    _use(rs.LeastQuantile(*_data(200, 6)), method="subgradient")


REHEARSALS = {
    "PenalizedOLS": _least_squares,
    "PenalizedGLM": _generalized,
    "PenalizedPHReg": _hazards,
    "PenalizedQuantReg": _quantile,
    "PenalizedRLM": _huber,
    "LeastQuantile": _least_quantile,
    "LeastTrimmedSquares": _trimmed,
    "PenalizedMNLogit": _multinomial,
    "PenalizedLTS": _sparse_trimmed,
    "BestSubset": _best_subset,
    "PenalizedMixedLM": _mixed,
}
# A model waits for those whose kernels it calls, or both would compile them. All wait
# for `PenalizedOLS`, which has the kernels that read X.
NEEDS = {
    "PenalizedPHReg": {"PenalizedGLM"},
    "PenalizedRLM": {"PenalizedGLM", "PenalizedQuantReg"},
}


def rehearse(name: str) -> str:
    """Run one model's fits, and return its name."""
    with warnings.catch_warnings(action="ignore"):  # They are about made-up data.
        REHEARSALS[name]()
    return name


def rehearse_all(names: Collection[str], n_jobs: int) -> Iterator[str]:
    """Rehearse some models in separate processes, and yield each name as it is done."""
    waiting = [name for name in REHEARSALS if name in names]
    running: dict[Future[str], str] = {}
    with ProcessPoolExecutor(n_jobs, get_context("spawn")) as pool:
        while waiting or running:
            unfinished = {*waiting, *running.values()}
            for name in [*waiting]:
                needs = NEEDS.get(name, set()) | ({"PenalizedOLS"} - {name})
                if len(running) < n_jobs and not needs & unfinished:
                    waiting.remove(name)
                    running[pool.submit(rehearse, name)] = name
            for done in wait(running, return_when=FIRST_COMPLETED).done:
                del running[done]
                yield done.result()
