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
from ..io.outputs import atomic_output
from ..jobs.superres import SHIPPED_MODELS
from ..jobs.training import Experiment
from ..models.backend.devices import pick_device
from ..models.modelfile import read_model_file, save_model
from ..networks.base import Network
from ..quality.scores.summary import ALL
from ..training import choices
from ..training.data.split import TEST, TRAINING, VALIDATION
from ..training.fit.config import TrainingConfig
from ..training.fit.loop import Budget, DivergedError, History, history_from_json
from ..training.formatting import describe_recipe
from .study import ACROSS, Study


@dataclass(frozen=True)
class Trial:
    """One network to train.

    `source` is WITHIN or ACROSS. `scheme` and `stratum` name its ground, or are ALL. The three
    lists hold tile indices.
    """

    architecture: str
    source: str
    scheme: str
    stratum: str
    training: list[int]
    validation: list[int]
    test: list[int]

    @property
    def model(self) -> str:
        """The name in tables: the architecture, with "adapted" if it has shipped weights."""
        name = self.architecture
        return f"{name} adapted" if name in SHIPPED_MODELS else name

    @property
    def title(self) -> str:
        """The model, the source and the stratum, in words."""
        stratum = f", {self.scheme} {self.stratum}" if self.scheme != ALL else ""
        return f"{self.model}, {self.source}{stratum}"


class TrialResult(NamedTuple):
    """One trial's training history, whether it diverged, and a description of its recipe."""

    trial: Trial
    run: History
    diverged: bool
    recipe: str


def plan_trials(job: Experiment, study: Study) -> list[Trial]:
    """Return a trial for each architecture and source and, with PER_STRATUM, for each stratum.

    A source is "within sensor" or "across sensors", and a stratum a class such as Q1 of ndvi_class.
    A stratum needs training and test tiles. If it has no validation tiles, it uses all of them.
    """
    parts = TRAINING, VALIDATION, TEST
    pooled = [study.members(part) for part in parts]
    subsets = [(ALL, ALL, *pooled)]
    if job.per_stratum and study.tiles.fields:
        subsets = []
        for scheme in study.tiles.fields:
            training, validation, test = (study.strata(scheme, part) for part in parts)
            subsets += [
                (scheme, name, training[name], validation.get(name, pooled[VALIDATION]), test[name])
                for name in training
                if name in test
            ]
    chosen = product(dict.fromkeys(job.architectures), study.chips, subsets)
    return [Trial(architecture, source, *subset) for architecture, source, subset in chosen]


class TrialRunner:
    """Trains a job's trials, with equal shares of its budget."""

    def __init__(
        self, job: Experiment, study: Study, trials: Sequence[Trial], feedback: Feedback
    ) -> None:
        self._job, self._study, self._feedback = job, study, feedback
        self._budget = Budget(job.steps, job.minutes * 60 / len(trials))
        self.device = pick_device(job.device)
        self._recipes = {
            name: choices.recipe_for_job(choices.recipe_name(name), job, name in SHIPPED_MODELS)
            for name in job.architectures
        }
        recipes = self._recipes.values()
        self._features = choices.load_perceptual_loss(job, recipes, study.pair.coarse, feedback)
        self.temporary_files: list[Path] = []
        """The model files so far that no run was asked to keep, to be deleted at the end."""

    def run_trial(
        self, trial: Trial, folder: Path, span: tuple[float, float]
    ) -> tuple[Network, TrialResult]:
        """Return the trial's best network and its result, training it unless `folder` has it.

        Progress is reported between the two shares of `span`.
        """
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
        record = TrialResult(trial, history, stored["diverged"], stored["recipe"])
        return model.network.to(self.device), record

    def _config(self, trial: Trial) -> TrainingConfig:
        job, pair, name = self._job, self._study.pair, trial.architecture
        if name in SHIPPED_MODELS:
            network = choices.shipped_model(pair.scale, name).network
        else:
            sizes = {"width": job.width, "blocks": job.blocks}
            settings = {key: sizes.get(key) for key in choices.architecture_settings(name)}
            bands = len(pair.fine.bands)
            network = choices.new_network(name, pair.scale, bands, settings, job.seed)
        recipe, chips = self._recipes[name], self._study.chips[trial.source]
        features = self._features if recipe.perceptual else None
        sets = [chips[tile] for tile in trial.training], [chips[tile] for tile in trial.validation]
        network = network.to(self.device)
        return TrainingConfig(network, recipe, features, *sets, trial.source == ACROSS, job.seed)

    def _train(
        self, trial: Trial, config: TrainingConfig, file: Path, span: tuple[float, float]
    ) -> None:
        checkpoint, diverged = file.with_suffix(".checkpoint"), False
        loop, _ = config.create_loop(self._budget, checkpoint, self._feedback)
        try:
            loop.fit(f"Training {trial.title}", span)
        except DivergedError:
            diverged = True
        config.network.load_state_dict(loop.best_weights)
        recipe = describe_recipe(loop.trainer.recipe, config.features, config.network.has_classes)
        record = {"run": asdict(loop.run), "diverged": diverged, "recipe": recipe}
        stored = json.dumps(record | {"kept": bool(self._job.models)})
        credit = ""
        if trial.architecture in SHIPPED_MODELS:
            start = choices.shipped_model(config.network.scale, trial.architecture)
            credit = start.metadata["credits"]
        names = choices.band_names(self._study.pair.coarse)
        with atomic_output(str(file), self._feedback) as draft:
            save_model(draft, config.network, trial.title, credit, stored, names)
        checkpoint.unlink(missing_ok=True)
