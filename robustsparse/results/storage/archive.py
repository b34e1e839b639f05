"""The saved file: a zip archive of one JSON document and NumPy arrays."""

import json
import os
import pickle
import shutil
import uuid
import zipfile
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from robustsparse.design.edits import is_edited
from robustsparse.exceptions import warn
from robustsparse.results.storage.objects import Reader, Writer
from robustsparse.version import __version__

FORMAT = "robustsparse"
VERSION = 1  # Raise this when a saved class or attribute is renamed or changes meaning.
MANIFEST = "results.json"


def save(value: Any, path: str | os.PathLike[str], *, remove_data: bool) -> None:
    """Write a file whole or not at all, so that a failure keeps any earlier one."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save to {path}: no folder {target.parent}")
    writer = Writer(remove_data=remove_data, complete=remove_data)
    root = writer.encode(value)
    if writer.lacks_data and not writer.complete:
        writer = Writer(remove_data=remove_data, complete=True)
        root = writer.encode(value)
    if any(map(is_edited, writer.matrices)):
        warn(
            "exog has changed since the fit. The file has the estimates, but whatever "
            "needs exog and is not yet computed, such as a first summary(), will raise "
            "an error. Restore exog, and save again."
        )
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": __version__,
        "root": root,
        "objects": writer.objects,
    }
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if target.is_file():  # A private file stays private.
                shutil.copymode(target, draft)
            _write(file, manifest, writer.arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | os.PathLike[str]) -> Any:
    """Read the results that their `save` method wrote.

    A formula is Python code, and runs when the results predict. Load only files
    whose author you trust.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    Results
        Of the class that was saved.
    """
    try:
        with zipfile.ZipFile(Path(path).expanduser()) as archive:
            manifest = _manifest(archive, path)

            def read_array(number: int) -> np.ndarray:
                with archive.open(f"arrays/{number}.npy") as member:
                    return np.lib.format.read_array(member, allow_pickle=False)

            return Reader(manifest["objects"], read_array).decode(manifest["root"])
    except zipfile.BadZipFile as error:
        raise ValueError(_explain_unreadable(path, error)) from error


def _explain_unreadable(path: str | os.PathLike[str], error: Exception) -> str:
    """Say what a file that is no archive is, without unpickling it."""
    with Path(path).expanduser().open("rb") as file:
        head = file.read(64)  # A pickle starts by naming its object's module.
    if not head.startswith(pickle.PROTO):
        return f"{path} is damaged, or was not written by robustsparse's save ({error})"
    if b"statsmodels" in head:
        return (
            f"{path} is a statsmodels pickle, as fit.reweighted.save writes. If you "
            "trust it, read it with statsmodels.api.load. Or save the fit itself, and "
            "use robustsparse.load(path).reweighted."
        )
    return (
        f"{path} looks like a pickle, and was not written by robustsparse's save. If "
        "you trust it, read it with pickle.load."
    )


def _write(file: BinaryIO, manifest: dict[str, Any], arrays: list[np.ndarray]) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(MANIFEST, json.dumps(manifest, allow_nan=False))
        for number, array in enumerate(arrays):
            with archive.open(f"arrays/{number}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def _manifest(archive: zipfile.ZipFile, path: object) -> dict[str, Any]:
    present = MANIFEST in archive.namelist()
    manifest = json.loads(archive.read(MANIFEST)) if present else None
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise ValueError(f"{path} was not written by robustsparse's save")
    if manifest["version"] != VERSION:
        raise ValueError(
            f"{path} has format {manifest['version']}, and this robustsparse reads "
            f"format {VERSION}; load it with robustsparse {manifest['written_by']}"
        )
    return manifest
