"""Opening PLINK files, taking subsets, and refusing files that are damaged."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bed_reader import open_bed, to_bed
from numpy.testing import assert_array_equal

import robustsparse as rs
from tests.genomics.support import draw_counts, make_bim, write_plink


@pytest.fixture
def prefix(tmp_path):
    return write_plink(tmp_path / "study.v2", draw_counts(42, 60))


@pytest.mark.parametrize("n", [1, 4, 5, 6, 7])
def test_calls_are_those_that_bed_reader_writes_and_reads(tmp_path, n):
    counts, path = draw_counts(n, 9, missing=0.2), tmp_path / "peer.bed"
    to_bed(path, counts)

    genotypes = rs.read_plink(path)

    assert genotypes.shape == (n, 9)
    assert_array_equal(genotypes, counts)
    assert_array_equal(genotypes, open_bed(path).read())


def test_tables_hold_the_text_files(prefix):
    genotypes = rs.read_plink(str(prefix))

    assert genotypes.samples.loc["s3", :"sex"].tolist() == ["s3", "s3", "0", "0", 0]
    assert genotypes.variants.loc["rs25"].tolist() == ["2", "rs25", 0, 2_250, "C", "G"]
    assert repr(genotypes) == "<Genotypes | 42 samples; 60 variants>"


def test_subsets_by_position_mask_and_label(prefix):
    genotypes, counts = rs.read_plink(prefix), draw_counts(42, 60)
    second = genotypes.variants["chromosome"] == "2"

    assert_array_equal(genotypes[::-2], counts[::-2])
    assert_array_equal(genotypes[[7, 2], second], counts[[7, 2], 20:40])
    assert_array_equal(genotypes[5:][["s9", "s6"], "rs4"], counts[[9, 6], 4:5])
    assert genotypes[3, [8, -1]].variants.index.tolist() == ["rs8", "rs59"]
    assert genotypes[[], :].shape == (0, 60)
    with pytest.raises(KeyError, match="no variant 'rs99'"):
        genotypes[:, ["rs1", "rs99"]]
    with pytest.raises(ValueError, match="different index"):
        genotypes[:, second[::-1]]
    with pytest.raises(ValueError, match="only once"):
        genotypes[:, [1, 1]]


def test_missing_and_repeated_ids_get_names_of_their_own(tmp_path):
    bim = make_bim(6).assign(id=["rs0", ".", "rs2", "rs2", ".", "."])
    bim.loc[5] = bim.loc[4]

    genotypes = rs.read_plink(write_plink(tmp_path / "a", draw_counts(8, 6), bim=bim))

    assert genotypes.variants.index.tolist() == [
        "rs0",
        "1:1050:C:G",
        "2:1100:T:G",
        "2:1150:A:G",
        "3:1200:C:G",
        "3:1200:C:G#2",
    ]
    assert genotypes.variants["id"].tolist() == bim["id"].tolist()


def test_file_sets_must_share_their_samples(tmp_path, prefix):
    ids = [f"s{i}" for i in range(42)][::-1]
    other = write_plink(tmp_path / "other", draw_counts(42, 5), ids)

    with pytest.raises(ValueError, match=r"other\.fam does not list the same samples"):
        rs.read_plink([prefix, other])
    with pytest.raises(ValueError, match="twice"):
        rs.read_plink([prefix, f"{prefix}.bed"])
    with pytest.raises(ValueError, match="empty list"):
        rs.read_plink([])


def without_lines(count):
    return lambda content: b"".join(content.splitlines(keepends=True)[count:])


@pytest.mark.parametrize(
    ("ending", "edit", "message"),
    [
        ("bed", lambda content: content[:-5], "658 bytes.*need 663. It is cut off"),
        ("bed", lambda content: b"", "0 bytes.*cut off"),
        ("bed", lambda content: content + b"\0", "belongs with other files"),
        ("bed", lambda content: b"chr" + content[3:], "not a PLINK .bed"),
        ("bed", lambda content: b"\x6c\x1b\0" + content[3:], "one sample after"),
        ("bim", without_lines(1), "has 60 variants, unlike its .bim"),
        ("bim", lambda content: content.replace(b"\t", b" "), r"\.bim.*with tabs"),
        ("bim", lambda content: b"", r"\.bim is empty"),
        ("fam", without_lines(4), "has 41 to 44 samples, unlike its .fam"),
        ("fam", without_lines(1), "41 samples of its .fam: it has calls for more"),
        ("fam", lambda content: content + b"x x 0 0 0 -9\n", "line been added"),
        ("fam", lambda content: content[:-8], r"Cannot read .*\.fam"),
    ],
)
def test_damaged_files_are_refused(prefix, ending, edit, message):
    path = Path(f"{prefix}.{ending}")
    path.write_bytes(edit(path.read_bytes()))

    with pytest.raises(ValueError, match=message):
        rs.read_plink(prefix)


def test_an_absent_file_is_named(prefix):
    Path(f"{prefix}.bed").rename(f"{prefix}.pgen")
    with pytest.raises(FileNotFoundError, match=r"study\.v2\.bed\. Convert the \.pgen"):
        rs.read_plink(prefix)


@pytest.mark.skipif(sys.platform == "win32", reason="Mapped files cannot be cut there.")
def test_a_file_cut_off_after_it_was_opened_raises(prefix):
    model = rs.PenalizedOLS(pd.Series(np.arange(42.0)), rs.read_plink(prefix))
    Path(f"{prefix}.bed").write_bytes(b"")

    with pytest.raises(ValueError, match="changed its size"):
        model.fit()


def test_the_extra_is_named_if_it_is_not_installed(prefix, monkeypatch):
    monkeypatch.setitem(sys.modules, "bed_reader", None)
    with pytest.raises(ImportError, match=r"robustsparse\[genomics\]"):
        rs.read_plink(prefix)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("0.5 -9 NA 0 -9.0", [0.5, np.nan, np.nan, 0, np.nan]),
        ("1 2 0 -9 2", [1, 2, np.nan, np.nan, 2]),
        ("1 0 0 -9 1", [1, 0, 0, np.nan, 1]),
        ("0 0 0 0 0", [np.nan] * 5),
        ("red NONE blue red NA", ["red", np.nan, "blue", "red", np.nan]),
    ],
    ids=["amounts", "status", "zero-one", "none", "categories"],
)
def test_the_phenotype_is_read_with_plinks_codes(tmp_path, written, expected):
    prefix = write_plink(tmp_path / "a", draw_counts(5, 9))
    lines = (f"f s{i} 0 0 0 {value}\n" for i, value in enumerate(written.split()))
    prefix.with_suffix(".fam").write_text("".join(lines))

    found = rs.read_plink(prefix).samples["phenotype"]

    pd.testing.assert_series_equal(
        found, pd.Series(expected, found.index), check_names=False
    )
