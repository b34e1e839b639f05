"""Every model's results save, pickle, tabulate, plot and show themselves."""

import inspect
import json
import pickle
import re
import subprocess
import sys
import zipfile
from functools import cache
from pathlib import Path

import dask.array
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import statsmodels.formula.api as smf
from IPython.core.completer import provisionalcompleter
from IPython.core.interactiveshell import InteractiveShell
from sklearn.model_selection import KFold
from statsmodels.genmod.families import Poisson
from statsmodels.iolib.summary2 import summary_col
from traitlets.config import Config

import robustsparse as rs
from robustsparse.records import DataRemovedError, lazy
from tests.every_model import (
    MODELS,
    N_ROWS,
    assert_labelled_equal,
    make_fit,
    make_frame,
)

NEW = make_frame(7, seed=1)
shared_fit = cache(make_fit)
one_predictor = pytest.mark.parametrize(
    "name", [name for name in MODELS if name != "PenalizedMNLogit"]
)

RELOAD = """
import pickle, sys
import robustsparse as rs
from tests.every_model import make_frame

def answers(fit):
    new = make_frame(7, seed=1)
    return fit.summary().as_csv(), fit.summary(0.1).as_csv(), fit.predict(new)

def read(path):
    return pickle.load(open(path, "rb")) if path.endswith("pickle") else rs.load(path)

pickle.dump([answers(read(path)) for path in sys.argv[1:]], sys.stdout.buffer)
"""


@pytest.fixture(params=MODELS)
def fit(request):
    return shared_fit(request.param)


def saved_shapes(path):
    with np.load(path, allow_pickle=False) as members:
        whole = [members[name].shape for name in members if name != "results.json"]
        parts = re.findall(rb'"\$part": \[\d+, \d+, (\[.*?\])', members["results.json"])
    return whole + [tuple(json.loads(shape)) for shape in parts]


def test_a_new_process_gives_the_same_summary_and_predictions(tmp_path):
    fits = {}
    for name in MODELS:
        fit = make_fit(name)  # Fresh, so that nothing has been computed yet.
        (tmp_path / f"{name}.pickle").write_bytes(pickle.dumps(fit))
        fit.save(tmp_path / f"{name}.slim", remove_data=True)
        fit.save(tmp_path / f"{name}.full")
        fits |= dict.fromkeys(tmp_path.glob(f"{name}.*"), fit)

    command = [sys.executable, "-c", RELOAD, *fits]
    answers = subprocess.check_output(command, cwd=Path(__file__).parents[2])

    for fit, answer in zip(fits.values(), pickle.loads(answers), strict=True):
        assert answer[0] == fit.summary().as_csv()
        assert answer[1] == fit.summary(0.1).as_csv()
        assert_labelled_equal(answer[2], fit.predict(NEW), check_exact=True)


def test_loaded_results_have_the_same_public_attributes(fit, tmp_path):
    fit.save(tmp_path / "fit")
    loaded = rs.load(tmp_path / "fit")

    for name in dir(fit):
        value = getattr(fit, name) if not name.startswith("_") else None
        if isinstance(value, pd.Series | pd.DataFrame | pd.Index):
            assert value.equals(getattr(loaded, name)), name
        elif isinstance(value, np.ndarray | float | int | str):
            np.testing.assert_array_equal(getattr(loaded, name), value, name)


def test_results_pickle_after_use(fit):
    summary = fit.summary().as_text()
    inspect.getmembers(fit)

    assert pickle.loads(pickle.dumps(fit)).summary().as_text() == summary


@pytest.mark.parametrize("model", [rs.PenalizedOLS, rs.PenalizedRLM])
def test_results_pickle_after_their_path_has_solved_another_alpha(model):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 250))
    path = model(X[:, 0] + rng.normal(size=40), X).fit_path(n_alphas=5)
    alpha = 0.9 * path.alphas[1]
    fit = path.at(alpha)

    copy = pickle.loads(pickle.dumps(fit))

    assert fit.params.any()
    assert_labelled_equal(copy.path.at(alpha).params, fit.params)


def test_remove_data_leaves_no_training_row(fit, tmp_path):
    inspect.getmembers(fit)
    fit.save(tmp_path / "fit", remove_data=True)

    with zipfile.ZipFile(tmp_path / "fit") as archive:
        manifest, *arrays = map(archive.read, archive.namelist())
    assert not [shape for shape in saved_shapes(tmp_path / "fit") if N_ROWS in shape]
    assert manifest.count(b"patient") < N_ROWS / 2  # Outliers keep their labels.
    assert json.loads(manifest)["version"] == 2
    assert not any(b"robustsparse" in array for array in arrays)  # No pickles of ours.

    loaded = rs.load(tmp_path / "fit")
    for needs_rows in (lambda: loaded.resid, loaded.predict, loaded.get_influence):
        with pytest.raises(DataRemovedError, match="remove_data"):
            needs_rows()
    assert repr(loaded) == repr(fit)
    assert len(fit.resid) == N_ROWS


@one_predictor
def test_summary_col_takes_our_results_beside_its_own(name):
    fit = shared_fit(name)
    ols = smf.ols("y ~ x", make_frame()).fit()

    table = summary_col([fit, ols], stars=True).tables[0]

    row = table.index.get_loc("x")
    assert table.iloc[row, 0].rstrip("*") == f"{fit.params['x']:.4f}"
    assert table.iloc[row + 1, 0] == f"({fit.bse['x']:.4f})"
    assert ("*" in table.iloc[row, 0]) == (fit.pvalues["x"] < 0.1)


@one_predictor
def test_compare_holds_each_fits_numbers(name):
    fit = shared_fit(name)
    ols = smf.ols("y ~ x + time", make_frame()).fit()

    frame = rs.compare({"ours": fit, "theirs": ols}).tables[0].frame

    assert frame.loc["x", "coef"].tolist() == [fit.params["x"], ols.params["x"]]
    assert frame.loc["Observations", ""].tolist() == [N_ROWS, N_ROWS]
    assert np.isnan(frame.loc["time", "coef"]["ours"])


def test_users_names_are_escaped_everywhere(fit):
    summary = fit.summary()

    assert "&lt;b&gt;&amp;_%|$" in summary.as_html()
    assert r"$<$b$>$\&\_\%$|$\$" in summary.as_latex()
    assert "<b>" not in summary.as_html() + fit._repr_html_() + fit.model._repr_html_()


def test_every_plot_takes_axes_and_returns_their_figure(fit, pyplot):
    names = [name for name in dir(fit) if name.startswith("plot_")]
    assert {"plot_coefficients", "plot_diagnostics"} <= set(names)
    for name in names:
        figure, ax = pyplot.subplots()
        arguments = {"plot_survival": [NEW], "plot_effect": ["s"]}.get(name, [])

        assert getattr(fit, name)(*arguments, ax=ax) is figure
        assert ax.has_data()


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("ipython"))
    main = sys.modules["__main__"]
    config = Config({"HistoryManager": {"enabled": False}})
    yield InteractiveShell.instance(config=config, ipython_dir=folder)
    InteractiveShell.clear_instance()
    sys.modules["__main__"] = main
    for prompt in ("ps1", "ps2", "ps3"):
        delattr(sys, prompt)


@pytest.mark.parametrize("name", MODELS)
def test_completion_and_help_compute_nothing(name, shell, monkeypatch):
    fit = make_fit(name)
    computed = []
    get = lazy.__get__

    def watch(self, instance, owner=None):
        if instance is not None and self.compute.__name__ not in vars(instance):
            computed.append(self.compute.__qualname__)
        return get(self, instance, owner)

    shown = [fit, fit.model, *([fit.path] if hasattr(fit, "path") else [])]
    for value in shown:
        assert len(repr(value)) < 250
        assert type(value).__name__ in value._repr_html_()
    monkeypatch.setattr(lazy, "__get__", watch)
    for value in shown:
        shell.user_ns["it"] = value
        with provisionalcompleter():
            offered = {c.text for c in shell.Completer.completions("it.", 3)}
        public = {attribute for attribute in dir(value) if attribute[0] != "_"}
        assert public <= offered
        for target in ("it", *(f"it.{attribute}" for attribute in public)):
            assert shell.object_inspect_text(target)

    assert computed == []


def halve(values):
    return values / 2


def varied_fits(folder):
    """Yield a name, a fit and new rows, for each unusual kind of state."""
    frame = make_frame()
    y, x = frame["y"].to_numpy(), np.random.default_rng(0).normal(size=(N_ROWS, 120))
    np.save(folder / "x.npy", x)
    ols, glm = rs.PenalizedOLS.from_formula, rs.PenalizedGLM.from_formula
    formula = (
        "np.exp(y / 9) ~ halve(x) * C(g, Sum) + bs(s, 4, lower_bound=0, upper_bound=1)"
    )
    cox = {"status": "event", "strata": "g", "ties": "efron"}
    fits = {
        "formula": lambda: ols(formula, frame, groups="terms").fit(),
        "options": lambda: ols("y ~ x + g", frame, weights="s", offset="time").fit(),
        "gammas": lambda: ols("y ~ x + s", frame, gamma=[2, 5]).fit(cv=KFold(3)),
        "refit": lambda: ols("y ~ x + s", frame).fit(select="bic").refit(),
        "family": lambda: glm("event ~ x", frame, family=Poisson(), exposure="s").fit(),
        "strata": lambda: rs.PenalizedPHReg.from_formula(
            "time ~ x", frame, **cox
        ).fit(),
        "mm": lambda: make_fit("LeastTrimmedSquares").mm,
    }
    matrices = {
        "sparse": scipy.sparse.csr_array(x * (x > 1)),
        "memmap": np.load(folder / "x.npy", mmap_mode="r"),
        "dask": dask.array.from_array(x),
    }
    for name, fit in fits.items():
        yield name, fit(), NEW
    for name, matrix in matrices.items():
        yield name, rs.PenalizedOLS(y + 3 * x[:, 0], matrix).fit(0.6), x[:5]


def test_every_kind_of_option_and_data_saves(tmp_path):
    for name, fit, new in varied_fits(tmp_path):
        for remove_data in (False, True):
            fit.save(tmp_path / "fit", remove_data=remove_data)
            loaded = rs.load(tmp_path / "fit")

            assert loaded.summary(0.2).as_csv() == fit.summary(0.2).as_csv(), name
            assert loaded.predict(new).equals(fit.predict(new)), name
            shapes = saved_shapes(tmp_path / "fit")
            assert any(N_ROWS in shape for shape in shapes) != remove_data, name
            assert (N_ROWS, 120) not in shapes, name  # Nothing from disk or Dask.
