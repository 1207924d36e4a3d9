"""The published names of methods, and their papers."""

from collections.abc import Mapping

NAMES = {
    "combat": "ComBat",
    "mnn": "mutual nearest neighbours",
    "scanorama": "Scanorama",
    "concat": "concatenation",
    "sum": "summation",
    "cellrank": "CellRank's combined kernel",
    "wnn": "weighted nearest neighbours",
    "mofa": "MOFA+",
    "snf": "similarity network fusion",
    "grassmann": "Grassmann joint embedding",
    "diffusion": "integrated diffusion",
    "precise": "PRECISE",
    "precise_consensus": "PRECISE consensus",
    "fused": "cytotempo's fused method",
    "propagation": "label propagation",
    "svm": "a support vector machine",
    "paga": "PAGA",
    "slingshot": "Slingshot",
    "descent": "cytotempo's descent method",
    "idti": "IDTI",
    "monocle2": "Monocle 2",
    "tscan": "TSCAN",
    "tempora": "Tempora",
    "cstreet": "CStreet",
}
_PAPERS = {
    "benchmark": "Ranek JS, Stanley N, Purvis JE. Integrating temporal single-cell gene expression modalities for "
    "trajectory inference and disease prediction. Genome Biol. 2022;23:186",
    "emptydrops": "Lun ATL, Riesenfeld S, Andrews T, et al. EmptyDrops: distinguishing cells from empty droplets in "
    "droplet-based single-cell RNA sequencing data. Genome Biol. 2019;20:63",
    "scrublet": "Wolock SL, Lopez R, Klein AM. Scrublet: computational identification of cell doublets in single-cell "
    "transcriptomic data. Cell Syst. 2019;8(4):281-91",
    "pooled": "Lun ATL, Bach K, Marioni JC. Pooling across cells to normalize single-cell RNA sequencing data with "
    "many zero counts. Genome Biol. 2016;17:75",
    "combat": "Johnson WE, Li C, Rabinovic A. Adjusting batch effects in microarray expression data using empirical "
    "Bayes methods. Biostatistics. 2007;8(1):118-27",
    "mnn": "Haghverdi L, Lun ATL, Morgan MD, Marioni JC. Batch effects in single-cell RNA-sequencing data are "
    "corrected by matching mutual nearest neighbors. Nat Biotechnol. 2018;36(5):421-7",
    "scanorama": "Hie B, Bryson B, Berger B. Efficient integration of heterogeneous single-cell transcriptomes using "
    "Scanorama. Nat Biotechnol. 2019;37(6):685-91",
    "kbet": "Büttner M, Miao Z, Wolf FA, Teichmann SA, Theis FJ. A test metric for assessing single-cell RNA-seq batch "
    "correction. Nat Methods. 2019;16(1):43-9",
    "lisi": "Korsunsky I, Millard N, Fan J, et al. Fast, sensitive and accurate integration of single-cell data with "
    "Harmony. Nat Methods. 2019;16(12):1289-96",
    "sketch": "Hie B, Cho H, DeMeo B, Bryson B, Berger B. Geometric sketching compactly summarizes the single-cell "
    "transcriptomic landscape. Cell Syst. 2019;8(6):483-93",
    "leiden": "Traag VA, Waltman L, van Eck NJ. From Louvain to Leiden: guaranteeing well-connected communities. Sci "
    "Rep. 2019;9(1):5233",
    "umap": "McInnes L, Healy J, Melville J. UMAP: Uniform Manifold Approximation and Projection for Dimension "
    "Reduction. arXiv:1802.03426. 2018",
    "velocity": "Bergen V, Lange M, Peidli S, Wolf FA, Theis FJ. Generalizing RNA velocity to transient cell states "
    "through dynamical modeling. Nat Biotechnol. 2020;38(12):1408-14",
    "cellrank": "Lange M, Bergen V, Klein M, et al. CellRank for directed single-cell fate mapping. Nat Methods. "
    "2022;19(2):159-70",
    "wnn": "Hao Y, Hao S, Andersen-Nissen E, et al. Integrated analysis of multimodal single-cell data. Cell. "
    "2021;184(13):3573-87",
    "mofa": "Argelaguet R, Arnol D, Bredikhin D, et al. MOFA+: a statistical framework for comprehensive integration "
    "of multi-modal single-cell data. Genome Biol. 2020;21(1):111",
    "snf": "Wang B, Mezlini AM, Demir F, et al. Similarity network fusion for aggregating data types on a genomic "
    "scale. Nat Methods. 2014;11(3):333-7",
    "grassmann": "Ding H, Sharpnack M, Wang C, Huang K, Machiraju R. Integrative cancer patient stratification via "
    "subspace merging. Bioinformatics. 2019;35(10):1653-9",
    "diffusion": "Kuchroo M, Godavarthi A, Wolf G, Krishnaswamy S. Multimodal data visualization, denoising and "
    "clustering with integrated diffusion. arXiv:2102.06757. 2021",
    "precise": "Mourragui S, Loog M, van de Wiel MA, Reinders MJT, Wessels LFA. PRECISE: a domain adaptation approach "
    "to transfer predictors of drug response from pre-clinical models to tumors. Bioinformatics. 2019;35(14):i510-9",
    "propagation": "Zhu X, Ghahramani Z. Learning from labeled and unlabeled data with label propagation. Technical "
    "Report CMU-CALD-02-107, Carnegie Mellon University. 2002",
    "svm": "Cortes C, Vapnik V. Support-vector networks. Mach Learn. 1995;20(3):273-97",
    "overlap": "Nadeau C, Bengio Y. Inference for the generalization error. Mach Learn. 2003;52(3):239-81",
    "paga": "Wolf FA, Hamey FK, Plass M, et al. PAGA: graph abstraction reconciles clustering with trajectory "
    "inference through a topology preserving map of single cells. Genome Biol. 2019;20(1):59",
    "pseudotime": "Haghverdi L, Büttner M, Wolf FA, Buettner F, Theis FJ. Diffusion pseudotime robustly reconstructs "
    "lineage branching. Nat Methods. 2016;13(10):845-8",
    "slingshot": "Street K, Risso D, Fletcher RB, et al. Slingshot: cell lineage and pseudotime inference for "
    "single-cell transcriptomics. BMC Genomics. 2018;19(1):477",
    "dynverse": "Saelens W, Cannoodt R, Todorov H, Saeys Y. A comparison of single-cell trajectory inference methods. "
    "Nat Biotechnol. 2019;37(5):547-54",
    "idti": "Hong Y, et al. An increment of diversity method for cell state trajectory inference of time-series "
    "scRNA-seq data. PubMed Central PMC11330101",
    "monocle2": "Qiu X, Mao Q, Tang Y, et al. Reversed graph embedding resolves complex single-cell trajectories. Nat "
    "Methods. 2017;14:979-82",
    "tscan": "Ji Z, Ji H. TSCAN: Pseudo-time reconstruction and evaluation in single-cell RNA-seq analysis. Nucleic "
    "Acids Res. 2016;44(13):e117",
    "tempora": "Tran TN, Bader GD. Tempora: Cell trajectory inference using time-series single-cell RNA sequencing "
    "data. PLoS Comput Biol. 2020;16:e1008205",
    "cstreet": "Zhao C, Xiu W, Hua Y, Zhang N, Zhang Y. CStreet: a computed Cell State trajectory inference method for "
    "time-series single-cell RNA sequencing data. Bioinformatics. 2021;37(21):3774. doi:10.1093/bioinformatics/btab488",
}
_PAPERS["precise_consensus"] = _PAPERS["precise"]


class Citations:
    """Numbers the papers in the order in which they are first cited."""

    def __init__(self, more: Mapping[str, str]) -> None:
        self._known = {**_PAPERS, **more}
        self.papers: list[str] = []

    def __call__(self, key: str) -> str:
        paper = f"{self._known[key]}."
        if paper not in self.papers:
            self.papers.append(paper)
        return f"[{self.papers.index(paper) + 1}]"

    def layout(self) -> str:
        """The sentence for any figure of cells on a UMAP. It is told once, however many chapters give it."""
        return f"For display only, cells were laid out by UMAP {self('umap')}."

    def trajectory(self, method: str) -> str:
        return self.named(method) + (f" with diffusion pseudotime {self('pseudotime')}" if method == "paga" else "")

    def named(self, method: str) -> str:
        """The published name with its citation. A user's own method keeps the name that it was given."""
        name = NAMES.get(method, f"“{method}”")
        return f"{name} {self(method)}" if method in self._known and method in NAMES else name
