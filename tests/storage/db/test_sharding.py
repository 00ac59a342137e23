"""Schema constraints that allow sharding by chat."""

from backscroll.storage.tables.registry import get_declared_schema


def test_chat_is_the_first_column_of_every_unique_key_of_per_chat_tables():
    tables = [table for table in get_declared_schema().sorted_tables if "chat" in table.c]
    first_columns = {
        (table.name, key.columns[0].name)
        for table in tables
        for key in (table.primary_key, *(index for index in table.indexes if index.unique))
    }
    # An alias is looked up to find its chat. Private exchanges and personal facts have no chat.
    assert {name for name, first in first_columns if first != "chat"} == {"chat_aliases", "exchanges", "facts"}
