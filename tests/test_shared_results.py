"""Every model's results save, pickle, tabulate, plot and show themselves."""

import inspect
import io
import json
import pickle
import subprocess
import sys
import zipfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from IPython.core.completer import provisionalcompleter
from IPython.core.interactiveshell import InteractiveShell
from statsmodels.iolib.summary2 import summary_col
from traitlets.config import Config

import robustsparse as rs
from robustsparse.records import DataRemovedError, lazy
from tests.every_model import MODELS, N_ROWS, make_fit, make_frame

NEW = make_frame(7, seed=1)
shared_fit = cache(make_fit)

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


def test_a_new_process_gives_the_same_summary_and_predictions(tmp_path):
    fits = {}
    for name in MODELS:
        fit = make_fit(name)  # Fresh, so that nothing has been computed yet.
        (tmp_path / f"{name}.pickle").write_bytes(pickle.dumps(fit))
        fit.save(tmp_path / f"{name}.slim", remove_data=True)
        fit.save(tmp_path / f"{name}.full")
        fits |= dict.fromkeys(tmp_path.glob(f"{name}.*"), fit)

    command = [sys.executable, "-c", RELOAD, *fits]
    answers = subprocess.check_output(command, cwd=Path(__file__).parents[1])

    for fit, answer in zip(fits.values(), pickle.loads(answers), strict=True):
        assert answer[0] == fit.summary().as_csv()
        assert answer[1] == fit.summary(0.1).as_csv()
        pd.testing.assert_series_equal(answer[2], fit.predict(NEW), check_exact=True)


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


def test_remove_data_leaves_no_training_row(fit, tmp_path):
    inspect.getmembers(fit)
    fit.save(tmp_path / "fit", remove_data=True)

    with zipfile.ZipFile(tmp_path / "fit") as archive:
        manifest, *arrays = map(archive.read, archive.namelist())
    shapes = [np.load(io.BytesIO(array), allow_pickle=False).shape for array in arrays]
    assert not [shape for shape in shapes if N_ROWS in shape]
    assert manifest.count(b"patient") < N_ROWS / 2  # Outliers keep their labels.
    assert json.loads(manifest)["version"] == 1
    assert not any(b"robustsparse" in array for array in arrays)  # No pickles of ours.

    loaded = rs.load(tmp_path / "fit")
    for needs_rows in (lambda: loaded.resid, loaded.predict):
        with pytest.raises(DataRemovedError, match="remove_data"):
            needs_rows()
    assert repr(loaded) == repr(fit)
    assert len(fit.resid) == N_ROWS


def test_summary_col_takes_our_results_beside_its_own(fit):
    ols = smf.ols("y ~ x", make_frame()).fit()

    table = summary_col([fit, ols]).tables[0]

    row = table.index.get_loc("x")
    assert table.iloc[row, 0].rstrip("*") == f"{fit.params['x']:.4f}"
    assert table.iloc[row + 1, 0] == f"({fit.bse['x']:.4f})"
    assert ("*" in table.iloc[row, 0]) == (fit.pvalues["x"] < 0.1)


def test_compare_holds_each_fits_numbers(fit):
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
        arguments = [NEW] if name == "plot_survival" else []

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
