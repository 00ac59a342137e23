"""The migration that backfills message and subject counts."""

from datetime import timedelta

from backscroll.core.models.records import OPERATOR
from backscroll.storage.db.schema import migrate_database
from backscroll.storage.db.table_copy import recreate_schema
from backscroll.storage.index.subjects import list_subjects
from backscroll.storage.search.trends import count_messages_by_period
from tests.chat_builders import START


async def test_migration_backfills_message_and_subject_counts(database):
    async with database.transaction() as tx:
        await recreate_schema(tx, "0007")
        for statement in (
            "INSERT INTO messages SELECT 1, n, '2026-03-02 09:59Z'::timestamptz + n * interval '30 s', 5, 'Ana', '', "
            "NULL, 0, NULL, NULL, NULL, 0, 0, true FROM generate_series(1, 3) n",
            "INSERT INTO subjects VALUES (1, 0, 'garlic', '{garlic}', '[1]')",
            "INSERT INTO passage_subjects VALUES (1, 256, 0), (1, 512, 0), (1, 768, NULL), (2, 256, 0)",
        ):
            await tx.execute(statement)
    await migrate_database(database)
    async with database.transaction() as tx:
        assert await count_messages_by_period(tx, OPERATOR, 1, [START, START + timedelta(hours=1)]) == {0: 1, 1: 2}
        assert [subject.size for subject in await list_subjects(tx, OPERATOR, 1)] == [2]
