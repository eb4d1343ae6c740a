"""Reading and writing vector files."""

import sqlite3
from contextlib import closing

import numpy as np
import pyogrio
import pytest
import shapely
from pyproj import CRS
from rasters import Recorder

from finescale.core.base.errors import CancelledError, FinescaleError
from finescale.core.io.vector.features import Features, read_features, write_features
from finescale.core.jobs.values import VectorInput


def squares(count, start=0, crs="EPSG:32618"):
    left = 500_000 + 100.0 * np.arange(start, start + count)
    fields = {
        "a_long_number": np.arange(start, start + count),
        "name": np.full(count, "é一", object),
    }
    return Features(shapely.box(left, 4e6, left + 50, 4e6 + 50), crs and CRS(crs), fields)


def read(source):
    return read_features(VectorInput.of(source))


@pytest.fixture
def package(tmp_path):
    """A GeoPackage that holds the layer `other`."""
    write_features(squares(2), str(tmp_path / "other.gpkg"), Recorder())
    return (tmp_path / "other.gpkg").rename(tmp_path / "study.gpkg")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("ending", ["gpkg", "shp", "geojson"])
@pytest.mark.parametrize("counts", [(0,), (3,), (0, 2, 0, 3)])
def test_a_layer_comes_back_as_written(tmp_path, ending, counts):
    batches = [squares(count, sum(counts[:place])) for place, count in enumerate(counts)]
    back = read(write_features(batches, str(tmp_path / f"lac é.{ending}"), Recorder()))
    whole = squares(sum(counts))
    assert len(back) == len(whole)
    assert shapely.equals(back.geometries, whole.geometries).all()
    assert back.crs.to_epsg() == 32618
    if len(whole):
        assert [list(v) for v in back.fields.values()] == [list(v) for v in whole.fields.values()]
    assert all(path.stem == "lac é" for path in tmp_path.iterdir())


def test_a_csv_file_holds_the_fields(tmp_path):
    write_features([squares(1), squares(1, 1)], str(tmp_path / "a.csv"), Recorder(), "MultiPolygon")
    text = (tmp_path / "a.csv").read_text(encoding="utf-8").replace('"', "")
    assert text.splitlines() == ["a_long_number,name", "0,é一", "1,é一"]


@pytest.mark.parametrize("dtype", [object, str])
def test_text_in_a_csv_file_is_no_formula(tmp_path, dtype):
    fields = {"=name": np.array(["=1+1", "@a", "-1"], dtype), "depth": np.array([-1.5, 2, 3])}
    write_features(Features(np.full(3, None), None, fields), str(tmp_path / "a.csv"), Recorder())
    text = (tmp_path / "a.csv").read_text(encoding="utf-8").replace('"', "")
    assert text.splitlines() == ["'=name,depth", "'=1+1,-1.5", "'@a,2", "-1,3"]


@pytest.mark.parametrize("ending", ["gpkg", "shp"])
def test_a_layer_without_a_crs_does_not_gain_one(tmp_path, ending):
    output = str(tmp_path / f"a.{ending}")
    write_features(squares(3), output, Recorder())
    back = read(write_features(squares(1, crs=None), output, Recorder()))
    assert (len(back), back.crs) == (1, None)


def test_a_repeated_fid_loses_no_feature(tmp_path):
    features = Features(squares(2).geometries, None, {"fid": np.array([7, 7])})
    back = read(write_features(features, str(tmp_path / "a.gpkg"), Recorder()))
    assert list(back.fields["source_fid"]) == [7, 7]


def test_a_geopackage_keeps_its_other_layers_and_edits_made_meanwhile(package):
    with closing(sqlite3.connect(package)) as other_program:
        other_program.execute("PRAGMA journal_mode=WAL")

        def batches():
            yield squares(3)
            other_program.execute("DELETE FROM other WHERE fid = 1")
            other_program.commit()
            yield squares(1, 3)

        source = write_features(batches(), str(package), Recorder(), metadata={"note": "kept"})
        assert other_program.execute("SELECT count(*) FROM study").fetchone() == (4,)
    assert source == f"{package}|layername=study"
    assert len(read(f"{package}|layername=other")) == 1
    assert pyogrio.read_info(package, "study")["layer_metadata"] == {"note": "kept"}
    assert len(read(write_features(squares(0), str(package), Recorder()))) == 0
    with pytest.raises(FinescaleError, match="several layers"):
        read(package)


def test_a_cancelled_write_leaves_the_geopackage_as_it_was(package):
    before = package.read_bytes()
    with pytest.raises(CancelledError):
        write_features(squares(3), str(package), Recorder(cancel_at=-1))
    assert package.read_bytes() == before
    assert list(package.parent.iterdir()) == [package]


def test_a_file_that_is_no_geopackage_is_not_replaced(tmp_path):
    path = tmp_path / "notes.gpkg"
    path.write_text("field notes " * 50)
    with pytest.raises(FinescaleError, match=r"cannot be added to notes\.gpkg"):
        write_features(squares(1), str(path), Recorder())
    assert path.read_text().startswith("field notes")


def test_bad_names_are_refused_with_the_cause(tmp_path, package):
    with pytest.raises(FinescaleError, match="must end in"):
        write_features(squares(1), str(tmp_path / "a.txt"), Recorder())
    for source in (tmp_path / "none.gpkg", f"{package}|layername=none"):
        with pytest.raises(FinescaleError, match="cannot be opened"):
            read(source)


def test_reprojecting_there_and_back_keeps_the_place():
    degrees = squares(1).to_crs("EPSG:4326")
    assert shapely.bounds(degrees.geometries)[0, :2] == pytest.approx([-75, 36.1447], abs=1e-4)
    back = degrees.to_crs("EPSG:32618").geometries
    assert shapely.equals_exact(back, squares(1).geometries, 1e-6).all()


def test_a_layer_over_the_limit_is_refused_before_it_is_read(package):
    with closing(sqlite3.connect(package)) as database, database:
        database.execute("UPDATE gpkg_ogr_contents SET feature_count = 10000001")
    with pytest.raises(FinescaleError, match="10,000,001 features, over the limit of 10,000,000"):
        read(package)
