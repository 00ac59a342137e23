"""A log of the erasures that leave no tombstone, so that a restore can apply them again."""

from alembic import op

revision = "0012"
down_revision = "0011"

# A chat without a title was erased.
SCHEMA = """
CREATE TABLE erasure_log (kind text, digest bytea, erased_at timestamptz, PRIMARY KEY (kind, digest, erased_at));
INSERT INTO erasure_log
SELECT 'chat', sha256(int8send(a.telegram_id)), now() FROM chat_aliases a JOIN chats ON key = chat WHERE title = ''
"""


def upgrade() -> None:
    for statement in SCHEMA.split(";"):
        op.execute(statement)
