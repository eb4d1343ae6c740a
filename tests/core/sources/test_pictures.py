import os
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from pictures import class_folders, picture, save
from rasters import Recorder, imagery, write

from finescale.core.base.errors import FinescaleError
from finescale.core.sources.pictures.collection import collect_pictures
from finescale.core.sources.pictures.folder import is_picture_folder, list_pictures
from finescale.core.sources.pictures.picture import read_picture


def collect(folder, scale=2):
    return collect_pictures(list_pictures(str(folder)), scale, Recorder(), (0, 1))


def bands(image):
    return np.moveaxis(np.atleast_3d(np.asarray(image)), 2, 0)


def test_every_kind_of_file_is_read_as_8_bit_colour(tmp_path):
    colour, grey = picture(0), picture(0).convert("L")
    files = {
        "rgba.PNG": (colour.convert("RGBA"), colour),
        "grey.tif": (grey, grey.convert("RGB")),
        "palette.png": (colour.quantize(32), colour.quantize(32).convert("RGB")),
        "cmyk.tiff": (colour.convert("CMYK"), colour),
        "deep.png": (PIL.Image.fromarray(np.asarray(grey, np.uint16) * 257), grey.convert("RGB")),
    }
    for name, (image, _) in files.items():
        save(image, tmp_path / name)
    pictures = collect(tmp_path)
    assert len(pictures) == len(files)
    for index, file in enumerate(pictures.files):
        np.testing.assert_array_equal(pictures.read(index).values, bands(files[file.name][1]))


def test_only_wholly_transparent_pixels_are_invalid(tmp_path):
    alpha = np.full((40, 40), 128, np.uint8)
    alpha[:7] = 0
    image = picture(0)
    image.putalpha(PIL.Image.fromarray(alpha))
    found = read_picture(save(image, tmp_path / "a.png"))
    np.testing.assert_array_equal(found.opaque, alpha > 0)
    np.testing.assert_array_equal(found.values, bands(picture(0)))


def test_stray_files_are_ignored_and_unusable_pictures_named(tmp_path):
    root = class_folders(tmp_path / "unpacked" / "Images", {"forêt 森": 2, "=sum": 2})
    for stray in ("Thumbs.db", "=sum/._0.png", "=sum/labels.txt", "=sum/broken.jpg"):
        (root / stray).write_bytes(b"no picture")
    cut = save(picture(5), root / "=sum" / "cut.png")
    cut.write_bytes(cut.read_bytes()[:600])
    save(picture(6, 9, 40), root / "=sum" / "icon.png")
    save(picture(7), tmp_path / "__MACOSX" / "a.png")
    write(root / "=sum" / "reflectance.tif", imagery(40, 40, 3), photometric="rgb")
    assert is_picture_folder(str(tmp_path))
    pictures = collect(tmp_path)
    assert pictures.classes.tolist() == ["=sum", "=sum", "forêt 森", "forêt 森"]
    assert pictures.warnings == [
        "Left out 2 files, each as it is damaged or no picture: =sum/broken.jpg and =sum/cut.png.",
        "Left out 1 file, as it is under 16 pixels across: =sum/icon.png.",
        "Left out 1 file, as it uses too little of its 16 bits to be reduced to 8: "
        "=sum/reflectance.tif.",
    ]


@pytest.mark.skipif(os.name == "nt", reason="It needs links, and names that are not Unicode.")
def test_links_are_followed_without_looping_and_any_name_can_be_written(tmp_path):
    class_folders(tmp_path / "elsewhere", {"a": 1})
    root = class_folders(tmp_path / "root", {"b": 1}, first=1)
    save(picture(2), root / "b" / os.fsdecode(b"caf\xe9.png"))
    (root / "a").symlink_to(tmp_path / "elsewhere" / "a")
    (root / "b" / "loop").symlink_to(root)
    assert is_picture_folder(str(root))
    assert [file.name for file in collect(root).files] == ["a/0.png", "b/1.png", "b/caf?.png"]


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_folders_of_rasters_are_not_taken_for_pictures(tmp_path):
    colour = bands(picture(0))
    for name in ("placed", "placed/2020", "measured"):
        (tmp_path / name).mkdir()
    write(tmp_path / "placed" / "2020" / "a.tif", colour)
    assert not is_picture_folder(str(tmp_path / "placed"))
    write(tmp_path / "placed" / "a.tif", colour)
    class_folders(tmp_path / "placed", {"previews": 5})
    assert not is_picture_folder(str(tmp_path / "placed"))
    write(tmp_path / "measured" / "a.tif", imagery(), crs=None, transform=None)
    assert not is_picture_folder(str(tmp_path / "measured"))
    assert is_picture_folder(str(tmp_path / "placed" / "previews"))


def test_copies_are_found_however_they_were_changed(tmp_path):
    for number in range(30):
        save(picture(number, 64, 64), tmp_path / f"{number}.png")
    original = picture(3, 64, 64)
    save(original, tmp_path / "3 recompressed.jpg", quality=60)
    save(original.resize((96, 50)), tmp_path / "3 resized.png")
    save(original.convert("L"), tmp_path / "3 grey.png")
    save(original.point(lambda value: value // 2 + 40), tmp_path / "3 faded.png")
    for turn in PIL.Image.Transpose:
        save(original.transpose(turn), tmp_path / f"3 {turn.name}.png")
    for name in ("30 blank", "30 blank too"):
        save(PIL.Image.new("RGB", (40, 40), "white"), tmp_path / f"{name}.png")
    pictures = collect(tmp_path)
    origins = [Path(file.name).stem.split()[0] for file in pictures.files]
    assert len(set(zip(origins, pictures.groups))) == len(set(pictures.groups)) == 31


def test_a_folder_with_no_usable_picture_says_why(tmp_path):
    save(picture(0, 20, 20), tmp_path / "a.png")
    with pytest.raises(FinescaleError, match=r"under 32 pixels across: a\.png"):
        collect(tmp_path, scale=8)
