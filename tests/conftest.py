import os
import shutil
import tarfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

from builders import ROOT, launch, save_patches, small_study, snakemake

settings.register_profile(
    "quick", derandomize=True, max_examples=25, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a run of the workflow, or a file's fixtures, go to the same worker."""
    for item in items:
        shared = [name for name in ("finished", "undisturbed") if name in item.fixturenames]
        item.add_marker(pytest.mark.xdist_group(shared[0] if shared else item.path.stem))


@pytest.fixture(scope="session", autouse=True)
def one_blas_thread():
    """As in the jobs. On small tables further threads only spin, and take the other worker's core."""
    with threadpool_limits(1, "blas"):
        yield


@pytest.fixture(scope="session")
def data():
    folder = os.environ.get("NODULELAB_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set NODULELAB_TEST_DATA to the folder of real LIDC-IDRI and LUNA16 data")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def unpacked(data, tmp_path_factory):
    """Unpacks archives of the real data into one new folder."""

    def unpack(*names):
        folder = tmp_path_factory.mktemp("real")
        for name in names:
            with tarfile.open(data / name) as archive:
                archive.extractall(folder, filter="data")
        return folder

    return unpack


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """A folder in which tests/tiny.yaml has run, from a copy of the workflow that tests may edit."""
    folder = tmp_path_factory.mktemp("run") / "études à part"
    for name in ("rules", "envs", "presets", "profiles", "workflow_scripts"):
        shutil.copytree(ROOT / name, folder / name)
    shutil.copy(ROOT / "Snakefile", folder)
    shutil.copy(ROOT / "tests" / "tiny.yaml", folder / "config.yaml")
    table = save_patches(folder / "discs", 60, prefix="<script>alert(1)</script>")
    table.assign(patient_id="=1+" + table["patient_id"]).to_csv(folder / "discs" / "nodules.csv", index=False)
    save_patches(folder / "other", 20, seed=1, prefix="Q")
    (folder / "output.txt").write_text(snakemake(folder))
    return folder


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory):
    """A folder in which the small study has run on two cores."""
    folder = small_study(tmp_path_factory.mktemp("undisturbed"))
    launch(folder, "run", "export", "--cores", "2")
    return folder
