from ...core.jobs.quality import Radiometry
from ..algorithm import JobAlgorithm


class RadiometryAlgorithm(JobAlgorithm):
    job = Radiometry
    section = "Evaluation"
    keywords = "histogram,bias,kolmogorov-smirnov,wilcoxon,reflectance,spectral,consistency"
