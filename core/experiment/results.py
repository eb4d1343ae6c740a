"""Every model's scores on the test tiles of every framework, and its cost."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import replace
from itertools import groupby

from ..base.cache import cached_property
from ..base.errors import FinescaleError
from ..base.feedback import Feedback
from ..jobs.experiment import Experiment
from ..jobs.quality import BASELINE
from ..models.lpips import Lpips
from ..networks.base import Network
from ..quality.reporting.images import EXAMPLE_SIDE
from ..quality.scores.evaluation import Evaluation
from ..quality.scores.images import Restored, Terms
from ..quality.scores.perceptual import MAX_WHOLE_SIDE, load_lpips
from ..quality.scores.summary import ALL
from ..training.data.split import TEST, TRAINING
from .cost import Cost, measure_cost
from .study import ACROSS, WITHIN, Study
from .trials import TrialResult

_LPIPS_TILES, _LPIPS_SIDE = 32, 128
"""The sample that LPIPS is measured on by default: the middle of this many test tiles."""


class Results:
    """Collects each model's errors on the test tiles.

    The report shows the tiles `examples`, under the labels that this maps them to.
    """

    def __init__(
        self, job: Experiment, study: Study, examples: dict[int, str], feedback: Feedback
    ) -> None:
        self.study, self.labels, self._feedback = study, examples, feedback
        self.costs: dict[str, Cost] = {}
        self.records: list[TrialResult] = []
        self.examples: dict[tuple[str, int], Restored] = {}
        """By framework and tile, the middle of each example with every model's estimate."""
        self._terms: dict[tuple[str, str, str], dict[int, Terms]] = defaultdict(dict)
        self._lpips_sides, self.lpips_note = _lpips_sample(job, study)
        """The note says what LPIPS was measured on, or why it was not."""
        lpips: Lpips | None = None
        try:
            if self._lpips_sides:
                lpips = load_lpips(job.features_file if job.features == "vgg16" else None, feedback)
        except FinescaleError as error:
            if job.lpips == "all":
                raise
            self.lpips_note = f"LPIPS is left out. {error}"
            feedback.warn(self.lpips_note)
        self._scorer = replace(study.scorer, lpips=lpips, with_niqe=True)

    def add_baseline(self, model: str, network: Network | None) -> None:
        """Record the errors of a ready-made network, or bicubic if None, under the name `model`.

        It is run on all test tiles in every framework, such as "within sensor", and timed.
        """
        self._score(model, network, self.study.frameworks, ALL, self.study.members(TEST))

    def add(self, network: Network, record: TrialResult) -> None:
        """Keep `record`, and record the trained network's errors on its trial's test tiles.

        A network trained across sensors counts in the framework "across sensors". One trained
        within a sensor counts in "within sensor" and, given a second sensor, in "within to across".
        """
        self.records.append(record)
        trial = record.trial
        frameworks = [f for f in self.study.frameworks if (f == ACROSS) == (trial.source == ACROSS)]
        self._score(trial.variant.name, network, frameworks, trial.scheme, trial.test)

    @property
    def models(self) -> list[str]:
        """The names of the models scored so far, with bicubic last."""
        return sorted(self.costs, key=lambda name: name == BASELINE)

    @cached_property
    def evaluations(self) -> dict[str, dict[str, Evaluation]]:
        """The scores by scheme, such as "ndvi_class", and then framework, such as "within sensor".

        It is cached, so read it once all models are added. The scheme ALL is there unless each
        stratum had its own networks.
        """
        pooled = self.records[0].trial.scheme == ALL
        tested = {ALL: self.study.members(TEST)} if pooled else {}
        for scheme in self.study.schemes:
            strata = self.study.strata(scheme, TEST).values()
            trials = [r.trial for r in self.records if r.trial.scheme in (ALL, scheme)]
            covered = {tile for trial in trials for tile in trial.test}
            tested[scheme] = sorted(covered.intersection(t for tiles in strata for t in tiles))
        return {
            scheme: {name: self._evaluate(scheme, name, tiles) for name in self.study.frameworks}
            for scheme, tiles in tested.items()
            if tiles
        }

    def _score(
        self,
        model: str,
        network: Network | None,
        frameworks: list[str],
        scheme: str,
        tiles: list[int],
    ) -> None:
        if model not in self.costs:
            chip = self.study.chips_of(WITHIN, self.study.members(TRAINING))[0]
            self.costs[model] = measure_cost(network, chip)
        restore = self.study.restorer(model, network)
        for source, shared in groupby(
            frameworks, lambda name: WITHIN if name == WITHIN else ACROSS
        ):
            own = list(shared)
            for tile in tiles:
                self._feedback.check()
                restored = restore(source, tile)
                terms = self._scorer.score(restored, self._lpips_sides.get(tile, 0))[model]
                for framework in own:
                    self._terms[scheme, framework, model][tile] = terms
                    if tile in self.labels:
                        self._keep_example(framework, tile, restored.centre(EXAMPLE_SIDE))

    def _keep_example(self, framework: str, tile: int, restored: Restored) -> None:
        earlier = self.examples.get((framework, tile), restored).estimates
        self.examples[framework, tile] = restored._replace(
            estimates={**earlier, **restored.estimates}
        )

    def _evaluate(self, scheme: str, framework: str, tested: list[int]) -> Evaluation:
        terms = {}
        for model in self.models:
            own = self._terms.get((scheme, framework, model)) or self._terms[ALL, framework, model]
            terms[model] = [own[tile] for tile in tested]
        schemes = [] if scheme == ALL else [scheme]
        return self._scorer.evaluation(
            terms, self.study.tiles.take(tested), schemes, self._feedback
        )


def _lpips_sample(job: Experiment, study: Study) -> tuple[dict[int, int], str]:
    """Return how many central pixels across LPIPS sees, by tile, and a sentence on that."""
    tested = study.members(TEST)
    advice = f"; set LPIPS to all to measure it on every test {study.unit}."
    if job.lpips == "all":
        return dict.fromkeys(tested, MAX_WHOLE_SIDE), f"LPIPS is of every test {study.unit}."
    if job.lpips == "none" or job.features == "none":
        return {}, f"LPIPS was not measured{advice}"
    sample = tested[:: math.ceil(len(tested) / _LPIPS_TILES)]
    part = f"up to {_LPIPS_SIDE} x {_LPIPS_SIDE} pixels in the middle"
    return dict.fromkeys(
        sample, _LPIPS_SIDE
    ), f"LPIPS is of {part} of {len(sample)} test {study.unit}s{advice}"
