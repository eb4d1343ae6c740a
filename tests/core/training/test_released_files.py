"""Runs that the first release left unfinished must resume. Its files are in tests/fixtures/v1."""

import hashlib
import shutil
import sys

import pytest
from rasters import Recorder, imagery, write

from finescale.core.app import engine
from finescale.core.jobs.experiment import Experiment
from finescale.core.jobs.training import Train
from finescale.core.training.fit.recipes import RECIPES

# A plain block average is exact, so the hash of the chips is the same on every processor.
SETTINGS = {"scale": 2, "blocks": 1, "features": "none", "steps": 40, "batch": 2, "mtf": 1}


@pytest.fixture
def folder(root, tmp_path):
    if sys.platform == "win32":
        pytest.skip("the files are Linux's, whose seeded initial weights differ in the last bit")
    shutil.copytree(root / "tests" / "fixtures" / "v1" / "training", tmp_path, dirs_exist_ok=True)
    write(tmp_path / "scene.tif", imagery(96, 96), ("blue", "green", "red", "nir"))
    return tmp_path


def test_training_resumes_from_a_checkpoint_with_a_discriminator(folder):
    feedback, output = Recorder(), folder / "resumed.safetensors"
    job = Train(folder / "scene.tif", output, architecture="srgan", width=1, **SETTINGS)
    assert engine.run(job, feedback).steps == 40
    assert "Resuming from step 20 of resumed.68436815.checkpoint." in feedback.infos
    assert not list(folder.glob("*.checkpoint"))


def test_an_experiment_reuses_its_finished_network_and_resumes_the_other(folder):
    feedback, models = Recorder(), folder / "experiment"
    expected = sorted(f"{path.stem}.safetensors" for path in models.iterdir())
    job = Experiment(
        folder / "scene.tif", None, ("srcnn", "edsr"), width=2, models=models, **SETTINGS
    )
    engine.run(job, feedback)
    assert any(text.startswith("Resuming from step 20 of edsr") for text in feedback.infos)
    assert not any("srcnn" in text for text in feedback.texts)
    assert sorted(path.name for path in models.iterdir()) == expected


@pytest.mark.parametrize(
    ("name", "digest"),
    [
        ("fast", "dacb82e5"),
        ("pixel", "56659fcb"),
        ("grassland-srgan", "a4afd710"),
        ("grassland-esrgan", "d0eb8bf1"),
        ("forest", "02c48a4a"),
        ("esrgan", "37c0d41f"),
        ("simsr", "db445f37"),
    ],
)
def test_the_text_of_a_recipe_that_checkpoint_names_are_hashed_from_is_unchanged(name, digest):
    assert hashlib.sha256(repr(RECIPES[name]).encode()).hexdigest()[:8] == digest
