"""Tell a state that differs from another only by dividing. It sticks out of the data as an end does, but is none."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import pandas as pd

# Well-known genes of replication and of mitosis, by their human symbols. Case is ignored, so the mouse's match too.
_CYCLE = """
    ANLN ASPM ATAD2 AURKA AURKB BIRC5 BUB1 BUB1B CCNA2 CCNB1 CCNB2 CCNE1 CCNE2 CDC20 CDC45 CDC6 CDCA2 CDCA3 CDCA7 CDCA8
    CDK1 CDKN3 CDT1 CENPA CENPE CENPF CENPM CHAF1B CKAP2 CKAP2L CKS1B CKS2 CLSPN DHFR DLGAP5 DTL DUT ECT2 ESCO2 FEN1
    GINS2 GMNN GTSE1 H2AFX H2AFZ H2AX H2AZ1 HELLS HMGB2 HMMR KIF11 KIF20B KIF23 KIF2C KPNA2 LIG1 MAD2L1 MCM2 MCM3 MCM4
    MCM5 MCM6 MCM7 MKI67 NASP NDC80 NEK2 NUF2 NUSAP1 PBK PCLAF PCNA PLK1 PRC1 PRIM1 PTTG1 RACGAP1 RAD51 RPA2 RRM1 RRM2
    SLBP SMC2 SMC4 SPC24 SPC25 STMN1 TACC3 TIPIN TK1 TOP2A TPX2 TUBA1B TYMS UBE2C UBE2S UHRF1 UNG
"""
# The numbers in the Ensembl ids of S and G2/M genes, from the tables in github.com/hbc/tinyatlas.
_CYCLE_IDS = {
    "ENSG": """
        10292 11426 12963 13810 49541 51180 72571 73111 75131 75218 76003 76248 77514 80986 87586 88325 89685 92140
        92470 92853 93009 94804 94916 95002 100297 100401 101868 102974 104738 111247 111665 112312 112742 113810
        114346 115163 117399 117650 117724 117748 118412 119969 120802 123485 123975 126787 129173 129195 131153
        131747 132646 132780 134222 134690 136108 136492 136982 137804 137807 138160 138182 138778 139354 142945
        143228 143401 143476 143815 144354 148773 151725 156802 157456 158402 159259 162607 163950 164104 167325
        168496 169607 169679 170312 171848 173207 174371 175063 175216 175305 176890 178999 184661 188229 189159
        197299 198056 276043
    """,
    "ENSMUSG": """
        28 1228 1403 2870 4642 4880 5410 5698 6398 6678 6715 9575 12443 15749 17499 17716 19942 19961 20330 20649
        20808 20897 20914 22385 22391 22422 22673 22945 23104 23505 24056 24151 24742 24795 25001 25747 26355 26605
        26622 26683 27242 27323 27342 27379 27469 27496 27699 28212 28282 28560 28678 28693 28873 28884 29177 29591
        30346 30528 30726 30978 31629 31821 32218 32254 32397 34329 34349 35293 36752 36777 37474 37544 37725 38252
        38379 39748 40549 42489 44201 45328 46179 48327 48922 54717 55612 62248 68744 74802
    """,
}
_RISING = 30  # genes
_CYCLE_SHARE = 1 / 3  # of them. The list holds about 1 in 200 expressed genes.


def cycle_genes(spellings: Sequence[pd.Index]) -> np.ndarray:
    """A mask of the genes of the cell cycle, given each spelling of the genes' names."""
    known = _CYCLE.split() + [f"{kind}{number:0>11}" for kind, ids in _CYCLE_IDS.items() for number in ids.split()]
    # An id may be followed by its version or its symbol.
    bare = (names.str.upper().str.replace(r"^(ENS[A-Z]+\d+).*", r"\1", regex=True) for names in spellings)
    return np.any([names.isin(known) for names in bare], axis=0)


def cycling_test(means: np.ndarray, of_cycle: np.ndarray) -> Callable[[int, int], bool]:
    """From each state's mean log expression: whether what rises most from the second to the first is the cycle."""

    @cache
    def is_cycling(state: int, other: int) -> bool:
        rising = np.argsort(means[other] - means[state], kind="stable")[:_RISING]
        return bool(of_cycle[rising].mean() >= _CYCLE_SHARE)

    return is_cycling
