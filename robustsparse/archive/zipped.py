"""Writing an archive whole or not at all, and reading one only if it is undamaged."""

import json
import os
import pickle
import shutil
import uuid
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from robustsparse.archive.encoding import Encoder
from robustsparse.version import __version__

FORMAT = "robustsparse"
VERSION = 2
MANIFEST = "results.json"

FilePath = str | os.PathLike[str]


def write(document: dict[str, Any], path: FilePath) -> None:
    """Write named values. A failure keeps any earlier file as it was."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save to {path}: no folder {target.parent}")
    encoder = Encoder()
    heading = {"format": FORMAT, "version": VERSION, "written_by": __version__}
    manifest = encoder.encode(heading | document)
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if target.is_file():  # A private file stays private.
                shutil.copymode(target, draft)
            _write_members(file, manifest, encoder.arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def read(path: FilePath) -> Iterator[tuple[dict[str, Any], Callable[[int], Any]]]:
    """Give an archive's JSON, and a reader of its arrays by number.

    Whatever goes wrong with them inside the block is put down to damage.
    """
    with Path(path).expanduser().open("rb") as file:
        _refuse_pickle(file.read(64), path)
        with _damage(path):
            archive = zipfile.ZipFile(file)
            if member := archive.testzip():
                raise zipfile.BadZipFile(f"{member} fails its checksum")
            manifest = json.loads(archive.read(MANIFEST))
            if manifest["format"] != FORMAT:
                raise KeyError("format")
            version, author = int(manifest["version"]), manifest["written_by"]
        if not 1 <= version <= VERSION:
            raise ValueError(
                f"{path} has format {version}, and this robustsparse reads up to "
                f"format {VERSION}; load it with robustsparse {author}"
            )

        def read_array(number: int) -> np.ndarray:
            with archive.open(f"arrays/{number}.npy") as member:
                return np.lib.format.read_array(member, allow_pickle=False)

        with _damage(path):
            yield manifest, read_array


@contextmanager
def _damage(path: FilePath) -> Iterator[None]:
    try:
        yield
    except (MemoryError, ImportError):
        raise
    except Exception as error:
        raise ValueError(
            f"{path} is damaged, or was not written by robustsparse's save "
            f"({type(error).__name__}: {error})"
        ) from error


def _refuse_pickle(head: bytes, path: FilePath) -> None:
    """Say whose pickle a file is, from the module that it names first."""
    if not head.startswith(pickle.PROTO):
        return
    if b"statsmodels" in head or b"reweighted" in head:
        raise ValueError(
            f"{path} is a statsmodels pickle, as fit.reweighted.save writes. If you "
            "trust it, read it with statsmodels.api.load. Or save the fit itself, and "
            "use robustsparse.load(path).reweighted."
        )
    raise ValueError(
        f"{path} looks like a pickle, and was not written by robustsparse's save. If "
        "you trust it, read it with pickle.load."
    )


def _write_members(file: BinaryIO, manifest: Any, arrays: list[np.ndarray]) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(MANIFEST, json.dumps(manifest, allow_nan=False))
        for number, array in enumerate(arrays):
            with archive.open(f"arrays/{number}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
