from ...core.jobs.superres import Superresolve
from ..resampling import ResamplingAlgorithm


class SuperresolveAlgorithm(ResamplingAlgorithm):
    job = Superresolve
    keywords = "super-resolution,sharpen,upscale,upsample,enhance,resample,sentinel,landsat,drone"
