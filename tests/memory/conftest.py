"""Fixtures for the memory tests."""

import pytest

from backscroll.core.settings import Settings
from backscroll.memory.service import MemoryStore


@pytest.fixture
def memory(database):
    """Return a MemoryStore with the default settings."""
    return MemoryStore(database, Settings(_env_file=None))
