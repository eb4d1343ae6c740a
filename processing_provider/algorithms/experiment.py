"""The Processing algorithm `experiment`."""

from ...core.jobs.experiment import Experiment
from ..algorithm import JobAlgorithm


class ExperimentAlgorithm(JobAlgorithm):
    """Trains several networks and compares them."""

    job = Experiment
    section = "Training"
    keywords = "experiment,study,compare,benchmark,strata,cross-sensor,gan,srgan,esrgan,grassland"
