"""`evaluate` on folders of pictures."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...base.errors import FinescaleError
from ...base.feedback import Feedback
from ...io.reports.formatting import join_with_and, pluralise
from ...io.reports.page import Report, Section
from ...jobs.quality import BASELINE, Evaluate, EvaluateResult
from ...jobs.superres import SHIPPED_MODELS
from ...jobs.values import RasterInput
from ...models.catalogue import load_model
from ...models.model import Model
from ...sources.pictures.collection import PictureCollection, collect_pictures, read_listed
from ...sources.pictures.folder import PictureFile, list_pictures
from ...sources.pictures.picture import Picture
from ..matching.names import numbered
from ..scores.images import Restored
from ..scores.perceptual import load_lpips
from ..scores.summary import ALL
from .pairing import pair_by_name
from .report import METHOD, picture_findings, picture_sections
from .scoring import degrade_picture, picture_scorer, restore_picture, score_pictures

_ONLY_FOR_RASTERS = (
    *("strata", "class_field", "tile_size", "coregister", "fit", "data_range", "reference_bands"),
    *("sensor", "nodata", "mask", "bands"),
)
_DEFAULT_SCALE, _MAX_SCALE = 4, 10

_Partners = Mapping[PictureFile, PictureFile]
"""For each reference picture, its file in another folder."""


def evaluate_pictures(job: Evaluate, feedback: Feedback) -> EvaluateResult:
    """Score folders of results, a model or both against a folder of pictures, by class.

    Returns the outputs' paths, and the means over the pictures of the first folder or the model.
    """
    if given := job.changed(_ONLY_FOR_RASTERS):
        raise FinescaleError(
            f"REFERENCE is a folder of pictures; leave out {join_with_and(given)}."
        )
    if not (job.input or job.model or job.model_file):
        raise FinescaleError("There is nothing to score; give INPUT, MODEL or MODEL_FILE.")
    listed = list_pictures(job.reference.source)
    results = [_partners(listed, folder, "INPUT") for folder in job.input]
    coarse = _partners(listed, job.low_res, "LOW_RES") if job.low_res else {}
    paired = [file for file in listed if all(file in own for own in (*results, coarse) if own)]
    if not paired:
        raise FinescaleError("No picture of REFERENCE is in all the other folders; check them.")
    scale = job.scale or (_size_ratio(paired[0], coarse[paired[0]]) if coarse else None)
    model = _load_model(job, scale)
    scale = scale or (model.spec.scale if model else _DEFAULT_SCALE if job.model else None)
    lpips = load_lpips(job.features_file, feedback) if job.lpips else None

    pictures = collect_pictures(paired, scale or 1, feedback, (0.0, 0.1))
    # A model of one band takes each colour in turn.
    pictures = pictures.for_model(model.spec.bands) if model and model.spec.bands > 1 else pictures
    unseen = _unseen(pictures, job.model_file)
    warnings = [*pictures.warnings]
    if missing := len(listed) - len(paired):
        warnings.append(
            f"Left out {pluralise(missing, 'picture')} of {job.reference.label} for want of a "
            "partner of the same name in every other folder."
        )
    if seen := len(pictures) - len(unseen):
        warnings.append(f"Left out {pluralise(seen, 'picture')} that the model was trained on.")
    for warning in warnings:
        feedback.warn(warning)
    labels = [folder.label for folder in job.input] + ([model.name] if model else [])
    names = numbered(labels, [BASELINE])
    models: dict[str, Model | None] = {names[-1]: model} if model else {}
    models |= {BASELINE: None} if scale else {}
    restore = _Restorer(pictures, dict(zip(names, results)), coarse, models, scale, feedback)
    scorer = picture_scorer(pictures, lpips, job.niqe)
    scores = score_pictures(pictures, unseen, restore, scorer, feedback, (0.1, 0.9))

    evaluation, report = scores.evaluation, None
    findings = picture_findings(evaluation)
    feedback.info(" ".join(findings))
    if job.report:
        feedback.progress(0.9, "Drawing the report")
        degraded = f"The pictures were made {scale} times coarser by bicubic resampling."
        method = Section("Method", [f"{degraded} {METHOD}" if scale and not coarse else METHOD])
        sections = [*picture_sections(scores), method]
        report = Report(f"Evaluation on {job.reference.label}", [*findings, *warnings], sections)
    first = evaluation.scores.models[""]
    rows = {row.metric: row for row in evaluation.rows if (row.scheme, row.model) == (ALL, first)}
    means = {metric: row.mean for metric, row in rows.items()}
    return EvaluateResult(
        means["psnr"] or 0.0,
        means["ssim"],
        means["rmse"] or 0.0,
        means["mae"] or 0.0,
        means["sam"],
        rows["psnr"].gain,
        scorer.data_range,
        None,
        means.get("lpips"),
        means.get("niqe"),
        *evaluation.write(job, report),
    )


@dataclass(frozen=True)
class _Restorer:
    """Gives a picture with each folder's result and each model's estimate, all of one size."""

    pictures: PictureCollection
    results: Mapping[str, _Partners]
    coarse: _Partners
    models: Mapping[str, Model | None]
    scale: int | None
    feedback: Feedback

    def __call__(self, index: int) -> Restored:
        file, fine = self.pictures.files[index], self.pictures.read(index)
        results = {name: self._read(own[file], fine, 1) for name, own in self.results.items()}
        shapes = [picture.shape for picture in (fine, *results.values())]
        if not self.scale:
            fine = fine.cropped(*np.min(shapes, axis=0))
            restored = Restored(fine.values, {}, None, fine.opaque)
        elif self.coarse:
            coarse = self._read(self.coarse[file], fine, self.scale)
            shape = np.minimum(np.min(shapes, axis=0) // self.scale, coarse.shape)
            pair = fine.cropped(*shape * self.scale), coarse.cropped(*shape)
            restored = restore_picture(*pair, self.models, self.feedback)
        else:
            pair = degrade_picture(fine.cropped(*np.min(shapes, axis=0)), self.scale, None)
            restored = restore_picture(*pair, self.models, self.feedback)
        rows, columns = restored.reference.shape[1:]
        given = {name: result.values[:, :rows, :columns] for name, result in results.items()}
        return restored._replace(estimates={**given, **restored.estimates})

    def _read(self, file: PictureFile, fine: Picture, scale: int) -> Picture:
        """Decode a file that must be `scale` times coarser than `fine`, to within a few pixels."""
        picture = read_listed(file)
        excess = np.abs(np.multiply(picture.shape, scale) - fine.shape).max()
        if excess >= (self.scale or _MAX_SCALE):
            size, wanted = (f"{p.shape[1]} x {p.shape[0]}" for p in (picture, fine))
            advice = (
                f"LOW_RES must be {scale} times coarser" if scale > 1 else "give results as INPUT"
            )
            raise FinescaleError(
                f"{file.name} is {size} pixels, and its reference {wanted}; {advice}."
            )
        return picture.with_band_count(self.pictures.band_count)


def _partners(references: Sequence[PictureFile], folder: RasterInput, parameter: str) -> _Partners:
    if not Path(folder.source).is_dir():
        raise FinescaleError(
            f"REFERENCE is a folder of pictures, and {folder.label} is no folder; give one as "
            f"{parameter}."
        )
    pairs = pair_by_name(references, list_pictures(folder.source))
    if not pairs:
        raise FinescaleError(
            f"No picture in {folder.label} has the name of one in REFERENCE, such as "
            f"{references[0].name}; give them the same names and subfolders."
        )
    return {references[index]: file for index, file in pairs.items()}


def _size_ratio(fine: PictureFile, coarse: PictureFile) -> int:
    ratio = round(read_listed(fine).shape[0] / read_listed(coarse).shape[0])
    if not 2 <= ratio <= _MAX_SCALE:
        raise FinescaleError(
            f"{coarse.name} in LOW_RES is not 2 to {_MAX_SCALE} times coarser than its reference; "
            "choose another folder."
        )
    return ratio


def _load_model(job: Evaluate, scale: int | None) -> Model | None:
    """Return the job's network, if it has one. With no `scale`, a model file keeps its own."""
    if job.model_file and not scale:
        from ...models.loading import model_from_file

        return model_from_file(Path(job.model_file), job.device)
    if job.model_file or job.model in SHIPPED_MODELS:
        return load_model(str(job.model), job.model_file, scale or _DEFAULT_SCALE, job.device)
    return None


def _unseen(pictures: PictureCollection, model_file: str | None) -> list[int]:
    """Return the pictures that a model file was not trained on, nor on a copy of."""
    seen: list[str] = []
    if model_file:
        from ...models.modelfile import is_finescale_file, read_model_file

        if is_finescale_file(Path(model_file)):
            seen = read_model_file(Path(model_file)).pictures
    unseen = np.flatnonzero(pictures.unseen(seen))
    if not len(unseen):
        raise FinescaleError(
            "The model was trained on every picture of REFERENCE, so its scores would flatter it; "
            "choose other pictures."
        )
    return [int(index) for index in unseen]
