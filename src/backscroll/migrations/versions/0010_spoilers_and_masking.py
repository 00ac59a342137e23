"""The spoilers of messages and passages, and a flag on the chats that were indexed before credentials were masked."""

from alembic import op

revision = "0010"
down_revision = "0009"

SCHEMA = """
ALTER TABLE messages ADD spoilers text NOT NULL DEFAULT '';
ALTER TABLE passages ADD spoilers text NOT NULL DEFAULT '';
ALTER TABLE chats ADD needs_masking boolean NOT NULL DEFAULT true;
ALTER TABLE chats ALTER needs_masking SET DEFAULT false
"""


def upgrade() -> None:
    for statement in SCHEMA.split(";"):
        op.execute(statement)
