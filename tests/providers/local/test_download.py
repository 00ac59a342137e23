"""Downloading and caching of model files."""

import asyncio

import pytest

from backscroll.core.errors import ProviderError
from backscroll.providers.embedders.local import DEFAULT_MODEL, LocalEmbedder
from backscroll.providers.local import download
from backscroll.providers.local.encoder import LazyEncoder, preload_model


@pytest.fixture
async def hub_connections(monkeypatch):
    """Point HF_ENDPOINT at a loopback server that never responds, and yield a queue of its connections."""
    connections = asyncio.Queue()
    async with await asyncio.start_server(lambda *streams: connections.put_nowait(streams), "127.0.0.1") as server:
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        yield connections


async def test_cancelled_download_stops_and_the_next_one_removes_its_partial_files(
    hub_connections, tmp_path, monkeypatch
):
    monkeypatch.setattr(download, "get_cache_directory", lambda: tmp_path)
    download_task = asyncio.create_task(download.download_model("some/model"))
    reader, writer = await asyncio.wait_for(hub_connections.get(), 60)
    download_task.cancel()
    await asyncio.wait([download_task])
    await asyncio.wait_for(reader.read(), 5)
    writer.close()
    assert list(tmp_path.glob("models/*.partial"))

    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(ProviderError, match=r"^Could not set up the model some/model: .*$"):
        await LazyEncoder("some/model").get_encoder()
    assert not [path for path in tmp_path.glob("models/*") if path.is_dir()]


async def test_a_downloaded_model_needs_no_network(hub_connections, monkeypatch):
    with monkeypatch.context() as online:
        online.delenv("HF_ENDPOINT")
        await download.download_model(DEFAULT_MODEL)
    preload_model(DEFAULT_MODEL)
    assert len(await LocalEmbedder().embed_queries(["Hello"])) == 1
    assert hub_connections.empty()
