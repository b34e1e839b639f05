"""Saved results: the named fields of each kind, and the reading of older formats.

This is the one place that knows both the file's names and the code's. A field's name
and meaning never change within a format, whatever happens to the attribute behind it.
"""

from typing import Any

from robustsparse.archive import zipped
from robustsparse.archive.encoding import Decoder
from robustsparse.saving import format1
from robustsparse.saving.fits import rebuild

__all__ = ["load"]


def load(path: zipped.FilePath) -> Any:
    """Read the results that their `save` method wrote, in this or an earlier release.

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
    with zipped.read(path) as (manifest, read_array):
        if manifest["version"] == 1:
            return rebuild(format1.migrate(manifest, read_array))
        return rebuild(Decoder(read_array).decode(manifest))
