"""Opening PLINK 1 file sets, and checking that their three files agree."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from robustsparse.data.messages import count
from robustsparse.genomics.genotypes import Genotypes
from robustsparse.genomics.samples import index_samples
from robustsparse.genomics.variants import name_variants
from robustsparse.matrices.packed.calls import HEADER, BedFile, PackedCalls

Prefix = str | os.PathLike[str]

# Our name for each column, and bed-reader's.
FAM = {name: name for name in ("fid", "iid", "father", "mother", "sex")} | {
    "phenotype": "pheno"
}
BIM = {
    "chromosome": "chromosome",
    "id": "sid",
    "cm": "cm_position",
    "position": "bp_position",
    "allele_1": "allele_1",
    "allele_2": "allele_2",
}
# The variants whose last byte is looked at, and the samples that it is compared with.
CHECKED_VARIANTS, CHECKED_SAMPLES = 500, 200
IMPOSSIBLE = 1e-12


def read_plink(prefix: Prefix | Iterable[Prefix]) -> Genotypes:
    """Open genotypes in PLINK 1 format, and leave the calls on disk.

    This needs the extra ``robustsparse[genomics]``.

    Parameters
    ----------
    prefix : str, path-like, or a list of them
        The path of the .bed, .bim and .fam files without that ending, or the path of
        the .bed file. The sets in a list, such as one for each chromosome, must have
        the same samples in the same order.

    Returns
    -------
    Genotypes
        Counts of allele 1. Pass them to a model as `genotypes` or as `exog`.

    Examples
    --------
    >>> genotypes = read_plink([f"cohort_chr{k}" for k in range(1, 23)])
    >>> model = PenalizedOLS.from_formula("ldl ~ age", clinic, genotypes=genotypes)
    """
    prefixes = [prefix] if isinstance(prefix, str | os.PathLike) else list(prefix)
    stems = [
        str(Path(p).expanduser().absolute()).removesuffix(".bed") for p in prefixes
    ]
    if not stems:
        raise ValueError("read_plink was given an empty list of file sets.")
    if twice := [stem for k, stem in enumerate(stems) if stem in stems[:k]]:
        raise ValueError(f"read_plink was given {twice[0]} twice.")
    files: list[BedFile] = []
    tables = []
    for stem in stems:
        bed, fam, bim = (Path(f"{stem}.{ending}") for ending in ("bed", "fam", "bim"))
        for path in bed, fam, bim:
            if not path.is_file():
                raise FileNotFoundError(_explain_absence(path))
        own, variants = _read_table(bed, fam, FAM), _read_table(bed, bim, BIM)
        if not files:
            samples = own
        elif not own[["fid", "iid"]].equals(samples[["fid", "iid"]]):
            raise ValueError(
                f"{fam} does not list the same samples in the same order as "
                f"{stems[0]}.fam. Make them agree, as with plink2's --keep and "
                "--indiv-sort."
            )
        files.append(BedFile(bed, len(own), len(variants)))
        _check_size(files[-1])
        _check_last_byte(files[-1])
        tables.append(variants)
    variants = pd.concat(tables, ignore_index=True)
    samples["phenotype"] = _read_phenotype(samples["phenotype"])
    return Genotypes(
        samples=index_samples(samples),
        variants=name_variants(variants),
        calls=PackedCalls(files, np.arange(len(samples)), np.arange(len(variants))),
    )


def _explain_absence(path: Path) -> str:
    if path.suffix == ".bed" and path.with_suffix(".pgen").exists():
        return f"There is no {path}. Convert the .pgen file with plink2 --make-bed."
    return f"There is no {path}. A PLINK file set has a .bed, a .bim and a .fam file."


def _read_table(bed: Path, path: Path, columns: dict[str, str]) -> pd.DataFrame:
    try:
        from bed_reader import open_bed
    except ImportError as error:
        raise ImportError(
            "read_plink needs the extra robustsparse[genomics]: pip install bed-reader"
        ) from error

    def read(names: list[str]) -> dict[str, Any]:
        skipped: Any = {name: None for name in columns.values() if name not in names}
        with open_bed(bed, properties=skipped, skip_format_check=True) as reader:
            return {name: reader.property_item(name) for name in names}

    if not path.stat().st_size:
        raise ValueError(f"{path} is empty.")
    # Columns that are read together all get the width of the longest allele.
    wide = [name for name in columns.values() if name.startswith("allele")]
    try:
        found = read([name for name in columns.values() if name not in wide])
        found |= read(wide) if wide else {}
    except ValueError as error:
        between = "tabs" if path.suffix == ".bim" else "spaces or tabs"
        raise ValueError(
            f"Cannot read {path}, whose lines should have six fields with {between} "
            f"between them: {error}"
        ) from error
    return pd.DataFrame({ours: found[theirs] for ours, theirs in columns.items()})


def _read_phenotype(text: pd.Series) -> pd.Series:
    """Return a .fam file's last column, with NaN for PLINK's codes of a missing one."""
    text = text.mask(text.str.upper().isin(["NA", "NAN", "NONE", "-9"]))
    values = pd.to_numeric(text, errors="coerce").astype(float)
    if values.count() < text.count():  # Categories.
        return text
    values = values.mask(values == -9)
    # Beside controls at 1 and cases at 2, a zero is unknown.
    is_status = values.dropna().isin([0, 1, 2]).all() and (values == 2).any()
    return values.mask(values == 0) if is_status or not values.any() else values


def _check_size(file: BedFile) -> None:
    """Raise unless the file is a .bed of the size that its .bim and .fam imply."""
    with file.path.open("rb") as stream:
        header = stream.read(len(HEADER))
    if header == HEADER[:2] + b"\0":
        raise ValueError(
            f"{file.path} stores one sample after another, as very old PLINK did. "
            "Rewrite it with plink --make-bed."
        )
    if not HEADER.startswith(header):
        raise ValueError(f"{file.path} is not a PLINK .bed file: it starts otherwise.")
    if (size := file.path.stat().st_size) == file.size:
        return
    body, causes = size - len(HEADER), ["is cut off"] if size < file.size else []
    if body > 0 and body % file.row_bytes == 0:
        causes.append(f"has {body // file.row_bytes:,} variants, unlike its .bim")
    if body > 0 and body % file.n_variants == 0:
        most = 4 * body // file.n_variants
        causes.append(f"has {most - 3:,} to {most:,} samples, unlike its .fam")
    raise ValueError(
        f"{file.path} has {count(size, 'byte')}, but the "
        f"{count(file.n_samples, 'sample')} of its .fam and the "
        f"{count(file.n_variants, 'variant')} of its .bim need {file.size:,}. It "
        f"{', or '.join(causes or ['belongs with other files'])}."
    )


def _check_last_byte(file: BedFile) -> None:
    """Raise if the .fam is off by up to three lines, which the size does not show."""
    n, step = file.n_samples, -(-file.n_variants // CHECKED_VARIANTS)
    variants = np.arange(0, file.n_variants, step)
    problem = f"{file.path} disagrees with the {count(n, 'sample')} of its .fam"
    if n % 4 and np.ptp(file.packed[variants, -1] >> 2 * (n % 4)):
        raise ValueError(f"{problem}: it has calls for more. Has a line been lost?")
    if n % 4 != 1:
        # Padding reads as two copies, which real samples have only so often.
        rows = np.append(np.arange(min(n - 1, CHECKED_SAMPLES)), n - 1)
        has_two = PackedCalls([file], rows, variants).decoded() == 2
        if has_two[:, -1].all() and has_two.mean(axis=1).prod() < IMPOSSIBLE:
            raise ValueError(
                f"{problem}: the last has two copies of allele 1 throughout, as the "
                "padding does. Has a line been added, such as a header? If it is a "
                "real sample, move it up with plink2 --indiv-sort."
            )
