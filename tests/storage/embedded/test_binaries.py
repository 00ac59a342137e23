"""Installation of the Postgres binaries."""

import pytest
import rattler

from backscroll.core.directories import get_cache_directory
from backscroll.core.errors import BackscrollError
from backscroll.storage.embedded.binaries import MAJOR_VERSION, ensure_postgres_binaries


def disable_network(monkeypatch):
    """Make the conda solver fail with a network error."""

    async def raise_network_error(*_args, **_options):
        raise OSError("no route\nmore detail")

    monkeypatch.setattr(rattler, "solve", raise_network_error)


async def test_installed_binaries_need_no_network(monkeypatch):
    await ensure_postgres_binaries(get_cache_directory())
    disable_network(monkeypatch)
    assert (await ensure_postgres_binaries(get_cache_directory()) / "initdb").exists()


async def test_interrupted_install_is_restarted_and_its_error_is_one_line(tmp_path, monkeypatch):
    partial_directory = tmp_path / f"postgres-{MAJOR_VERSION}" / "bin"
    partial_directory.mkdir(parents=True)
    disable_network(monkeypatch)
    with pytest.raises(BackscrollError, match=r"could not be installed \(no route\)"):
        await ensure_postgres_binaries(tmp_path)
    assert not partial_directory.exists()
