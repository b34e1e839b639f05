"""Naming variants, and finding those of a fit among new genotypes."""

import numpy as np
import pandas as pd

from robustsparse.arrays import Bools, Ints
from robustsparse.data.messages import count, listing
from robustsparse.exceptions import AbsentColumnError, warn

# What a fit remembers of each variant.
DESCRIPTION = ["chromosome", "id", "position", "allele_1", "allele_2"]
# What PLINK writes for an allele that no sample has.
UNSEEN_ALLELES = ["0", "."]


def name_variants(variants: pd.DataFrame) -> pd.DataFrame:
    """Index a .bim table by names that do not repeat."""
    names, unclear = variants["id"].copy(), ~_has_own_id(variants)
    if unclear.any():
        parts = variants.loc[unclear, ["position", "allele_1", "allele_2"]].astype(str)
        names[unclear] = variants["chromosome"][unclear].str.cat(parts, sep=":")
        turn = names.groupby(names, sort=False).cumcount() + 1
        names[turn > 1] += "#" + turn[turn > 1].astype(str)
    return variants.set_axis(pd.Index(names.rename("variant")))


def set_unplaced_apart(variants: pd.DataFrame) -> pd.DataFrame:
    """Spread the variants that lack a position along a chromosome of their own.

    At the start of their chromosomes, they would pass for a locus there.
    """
    if "position" not in variants:
        return variants
    placed = variants["position"].to_numpy() > 0
    if placed.all() or not placed.any():
        return variants
    ends = variants[placed].groupby("chromosome")["position"].agg(["min", "max"])
    positions = variants["position"].to_numpy(float, copy=True)
    length = (ends["max"] - ends["min"]).max()
    positions[~placed] = np.linspace(0, length, np.count_nonzero(~placed))
    chromosomes = variants["chromosome"].where(placed, "unplaced")
    return variants.assign(chromosome=chromosomes, position=positions)


def find_variants(fitted: pd.DataFrame, new: pd.DataFrame) -> tuple[Ints, Bools, Bools]:
    """Return each fitted variant's position among the new ones, or -1.

    Also mark those whose two alleles have changed places, and those with other alleles.
    """
    own, new_own = _has_own_id(fitted), _has_own_id(new)
    found = pd.Index(new["id"][new_own]).get_indexer(fitted["id"])
    places = np.where(own, np.append(np.flatnonzero(new_own), -1)[found], -1)
    # An ID that says too little, on either side, gives way to the site and the alleles.
    # The same order of alleles goes first, as an insertion can mirror a deletion.
    for alleles in ["allele_1", "allele_2"], ["allele_2", "allele_1"]:
        if not (lost := np.flatnonzero(places < 0)).size:
            break
        free = np.setdiff1d(np.arange(len(new)), places)
        sites = _sites(new.iloc[free], ["allele_1", "allele_2"])
        at = np.append(free, -1)[sites.get_indexer(_sites(fitted.iloc[lost], alleles))]
        are_two_ids = own[lost] & np.append(new_own, True)[at]
        places[lost] = np.where(are_two_ids, -1, at)
    present = places >= 0
    ours, theirs = _alleles(fitted[present]), _alleles(new.iloc[places[present]])
    swapped, other = np.zeros((2, len(fitted)), bool)
    same, turned = _agree(ours, theirs), _agree(ours, theirs[:, ::-1])
    swapped[present], other[present] = turned & ~same, ~(turned | same)
    return places, swapped, other


def report_mismatches(
    names: pd.Index,
    absent: Bools,
    other: Bools,
    used: Bools,
    selected: Bools,
    selected_only: bool,
) -> None:
    """Raise if a prediction lacks a selected variant, and warn of any others.

    Those are `used` too if they have a polygenic effect.
    """
    if (lost := absent & selected).any():
        raise AbsentColumnError(
            f"The genotypes lack {count(lost.sum(), 'selected variant')}: "
            f"{listing(names[lost])}. Impute them, or fit again on the variants that "
            "both sets have."
        )
    advice = "Check that both sets use one strand and one build of the genome."
    if (wrong := other & selected).any():
        raise ValueError(
            f"The genotypes have other alleles than the fit had, for "
            f"{count(wrong.sum(), 'selected variant')}: {listing(names[wrong])}. "
            f"{advice}"
        )
    if selected_only:
        return
    averaged = "the random part takes them at their means"
    if absent.any():
        outcome = (
            f"but {averaged}" if used[absent].any() else "so no prediction changes"
        )
        warn(
            f"The genotypes lack {count(absent.sum(), 'variant')} of the fit: "
            f"{listing(names[absent])}. None is selected, {outcome}."
        )
    if other.any():
        outcome = f" and {averaged}" * bool(used[other].any())
        warn(
            f"The genotypes have other alleles than the fit had, for "
            f"{count(other.sum(), 'variant')}: {listing(names[other])}. None is "
            f"selected{outcome}, but a change of strand cannot be seen in A/T and C/G "
            f"variants. {advice}"
        )


def _has_own_id(variants: pd.DataFrame) -> Bools:
    ids = variants["id"]
    return ~(ids.duplicated(keep=False) | (ids == ".")).to_numpy(bool)


def _sites(variants: pd.DataFrame, alleles: list[str]) -> pd.MultiIndex:
    """Return keys of place and alleles; variants that share one pair off in order."""
    keys = variants[["position", *alleles]].assign(
        chromosome=variants["chromosome"].str.removeprefix("chr")
    )
    turn = keys.groupby(list(keys), sort=False).cumcount()
    return pd.MultiIndex.from_frame(keys.assign(turn=turn))


def _alleles(variants: pd.DataFrame) -> np.ndarray:
    """Return each variant's pair of alleles in capitals, with "" for one not seen."""
    codes, found = pd.factorize(variants[["allele_1", "allele_2"]].to_numpy().ravel())
    spelt = ["" if allele in UNSEEN_ALLELES else allele.upper() for allele in found]
    return np.array(spelt, dtype=object)[codes].reshape(-1, 2)


def _agree(ours: np.ndarray, theirs: np.ndarray) -> Bools:
    return ((ours == theirs) | (ours == "") | (theirs == "")).all(axis=1)
