"""The networks that an experiment trains, each kept in a file so that a later run resumes."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path
from typing import NamedTuple

from ..base.feedback import Feedback
from ..base.process import thread_count
from ..io.outputs import atomic_output
from ..jobs.experiment import Experiment
from ..jobs.superres import SHIPPED_MODELS
from ..models.backend.devices import pick_device, set_torch_threads
from ..models.modelfile import read_model_file, save_model
from ..networks.base import Network
from ..quality.scores.summary import ALL
from ..training import choices
from ..training.data.split import TEST, TRAINING, VALIDATION
from ..training.fit.config import TrainingConfig
from ..training.fit.loop import Budget, DivergedError, History, history_from_json
from ..training.formatting import describe_recipe
from .study import ACROSS, WITHIN, Study
from .variants import Variant


@dataclass(frozen=True)
class Trial:
    """One network to train.

    `source` is WITHIN or ACROSS. `scheme` and `stratum` name its ground, or are ALL. The three
    lists hold tile indices.
    """

    variant: Variant
    source: str
    scheme: str
    stratum: str
    training: list[int]
    validation: list[int]
    test: list[int]

    @property
    def title(self) -> str:
        """The model, the source and the stratum, in words."""
        stratum = f", {self.scheme} {self.stratum}" if self.scheme != ALL else ""
        return f"{self.variant.name}, {self.source}{stratum}"


class TrialResult(NamedTuple):
    """One trial's training history, whether it diverged, and a description of its recipe."""

    trial: Trial
    run: History
    diverged: bool
    recipe: str
    bicubic_psnr: float | None
    """That of bicubic in its validation, unless an older model file lacks it."""


def plan_trials(job: Experiment, variants: Sequence[Variant], study: Study) -> list[Trial]:
    """Return a trial for each variant and source and, with PER_STRATUM, for each stratum.

    A source is "within sensor" or "across sensors", and a stratum a class such as Q1 of ndvi_class.
    A stratum needs training and test tiles. If it has no validation tiles, it uses all of them.
    """
    parts = TRAINING, VALIDATION, TEST
    pooled = [study.members(part) for part in parts]
    subsets = [(ALL, ALL, pooled[TRAINING], pooled[VALIDATION], pooled[TEST])]
    if job.per_stratum and study.schemes:
        subsets = []
        for scheme in study.schemes:
            training, validation, test = (study.strata(scheme, part) for part in parts)
            training, validation = (
                {name: tiles for name, tiles in strata.items() if study.chips_of(WITHIN, tiles)}
                for strata in (training, validation)
            )
            subsets += [
                (scheme, name, training[name], validation.get(name, pooled[VALIDATION]), test[name])
                for name in training
                if name in test
            ]
    chosen = product(variants, study.sources, subsets)
    return [Trial(variant, source, *subset) for variant, source, subset in chosen]


class TrialRunner:
    """Trains a job's trials, with equal shares of its budget."""

    def __init__(
        self, job: Experiment, study: Study, trials: Sequence[Trial], feedback: Feedback
    ) -> None:
        self._job, self._study, self._feedback = job, study, feedback
        self._budget = Budget(job.steps, job.minutes * 60 / len(trials))
        self.device = pick_device(job.device)
        recipes = (trial.variant.recipe for trial in trials)
        self._features = choices.load_perceptual_loss(job, recipes, study.pair.coarse, feedback)
        self.temporary_files: list[Path] = []
        """The model files so far that no run was asked to keep, to be deleted at the end."""

    def run_trial(
        self, trial: Trial, folder: Path, span: tuple[float, float]
    ) -> tuple[Network, TrialResult]:
        """Return the trial's best network and its result, training it unless `folder` has it.

        Progress is reported between the two shares of `span`.
        """
        # Scoring a light model on pictures leaves PyTorch with one thread.
        set_torch_threads(thread_count())
        budget = f"{self._budget.total:.6g} {'steps' if self._budget.steps else 's'}"
        name = re.sub(r"[^A-Za-z0-9]+", "-", f"{trial.title[:80]} {budget}")
        config = self._config(trial).continuing(lambda own: any(folder.glob(f"{name}.{own}.*")))
        file = folder / f"{name}.{config.fingerprint}.safetensors"
        if not file.exists():
            self._train(trial, config, file, span)
        model = read_model_file(file)
        stored = json.loads(model.metadata["training"])
        if not (self._job.models or stored.get("kept")):
            self.temporary_files.append(file)
        history = history_from_json(stored["run"])
        record = TrialResult(
            trial, history, stored["diverged"], stored["recipe"], stored.get("bicubic")
        )
        return model.network.to(self.device), record

    def _config(self, trial: Trial) -> TrainingConfig:
        job, study, name = self._job, self._study, trial.variant.architecture
        pair, recipe = study.pair, trial.variant.recipe
        if name in SHIPPED_MODELS:
            network = choices.shipped_model(pair.scale, name).network
        else:
            settings, bands = trial.variant.settings, len(pair.fine.bands)
            network = choices.new_network(name, pair.scale, bands, settings, job.seed)
        features = self._features if recipe.perceptual else None
        sets = (
            study.chips_of(trial.source, trial.training),
            study.chips_of(trial.source, trial.validation),
        )
        network = network.to(self.device)
        return TrainingConfig(network, recipe, features, *sets, trial.source == ACROSS, job.seed)

    def _train(
        self, trial: Trial, config: TrainingConfig, file: Path, span: tuple[float, float]
    ) -> None:
        checkpoint, diverged = file.with_suffix(".checkpoint"), False
        loop, validation = config.create_loop(self._budget, checkpoint, self._feedback)
        try:
            loop.fit(f"Training {trial.title}", span)
        except DivergedError:
            diverged = True
        config.network.load_state_dict(loop.best_weights)
        recipe = describe_recipe(loop.trainer.recipe, config.features, config.network.has_classes)
        record = {"run": asdict(loop.run), "diverged": diverged, "recipe": recipe}
        stored = json.dumps(
            record | {"bicubic": validation.bicubic, "kept": bool(self._job.models)}
        )
        credit, architecture = "", trial.variant.architecture
        if architecture in SHIPPED_MODELS:
            credit = choices.shipped_model(config.network.scale, architecture).metadata["credits"]
        seen = self._study.picture_hashes([*trial.training, *trial.validation])
        names = choices.band_names(self._study.pair.coarse)
        with atomic_output(str(file), self._feedback) as draft:
            save_model(draft, config.network, trial.title, credit, stored, names, seen)
        checkpoint.unlink(missing_ok=True)
