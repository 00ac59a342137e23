"""The complete declared schema, on which chat erasure and backups depend."""

from types import ModuleType

from sqlalchemy import MetaData

lazy from backscroll.storage.tables import base, bot, documents, erasures, memory, processes, subjects, tokens, vectors


def load_table_modules() -> list[ModuleType]:
    """Import and return every module that declares tables. A test checks that none is missing from this list."""
    return [base, bot, documents, erasures, memory, processes, subjects, tokens, vectors]


def get_declared_schema() -> MetaData:
    """Return the metadata of all declared tables."""
    load_table_modules()
    return base.metadata
