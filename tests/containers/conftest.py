import pytest
from podman import engine, log, podman, remove_containers, run

from harness.broker import BINARY, ROOT, scratch_directory


@pytest.fixture(scope="session")
def image():
    with scratch_directory() as directory, engine(directory):
        yield run(ROOT / "scripts/package-image.sh", BINARY).strip()


@pytest.fixture
def directory(image):
    """For what a test mounts. Its containers go with it, and a failure shows their logs."""
    with scratch_directory() as path:
        path.chmod(0o755)
        try:
            yield path
            for name in podman("ps", "--all", "--format={{.Names}}").split():
                print(f"--- the end of {name}'s log ---", *log(name).splitlines()[-30:], sep="\n")
        finally:
            remove_containers()
