"""References that several reports cite."""

BOGDAN = (
    "Bogdan PC, Iordan AD, Shobrook J, Dolcos F (2023). ConnSearch: a framework for functional "
    "connectivity analysis designed for interpretability and effectiveness at limited sample "
    "sizes. NeuroImage, 120274. doi:10.1016/j.neuroimage.2023.120274"
)
WU = (
    "Wu J, Eickhoff SB, Hoffstaedter F, Patil KR, Schwender H, Yeo BT, Genon S (2021). A "
    "connectivity-based psychometric prediction framework for brain-behavior relationship "
    "studies. Cerebral Cortex 31(8), 3732-3751."
)
BERRETT = (
    "Berrett TB, Wang Y, Barber RF, Samworth RJ (2020). The conditional permutation test for "
    "independence while controlling for confounders. Journal of the Royal Statistical Society, "
    "Series B 82(1), 175-197."
)
SCIKIT_LEARN = (
    "Pedregosa F, et al. (2011). Scikit-learn: machine learning in Python. Journal of Machine "
    "Learning Research 12, 2825-2830."
)
HAUFE = (
    "Haufe S, Meinecke F, Görgen K, Dähne S, Haynes JD, Blankertz B, Bießmann F (2014). On the "
    "interpretation of weight vectors of linear models in multivariate neuroimaging. NeuroImage "
    "87, 96-110."
)
GRIFFA = (
    "Griffa A, Amico E, Liégeois R, Van De Ville D, Preti MG (2022). Brain structure-function "
    "coupling provides signatures for task decoding and individual fingerprinting. NeuroImage "
    "250, 118970. We follow its preprint, doi:10.1101/2021.04.19.440314."
)
