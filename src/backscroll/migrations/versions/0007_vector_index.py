"""The vector index. Chats that are already stored get their blocks from the next import or `run`."""

from alembic import op

revision = "0007"
down_revision = "0006"

SCHEMA = """
CREATE TABLE vector_blocks (
    chat integer,
    model smallint REFERENCES embedding_models ON DELETE CASCADE,
    first bigint,
    last bigint NOT NULL,
    edition uuid NOT NULL DEFAULT gen_random_uuid(),
    size integer NOT NULL,
    centre bytea NOT NULL,
    entries bytea NOT NULL,
    signs bytea NOT NULL,
    PRIMARY KEY (chat, model, first)
);
ALTER TABLE vector_blocks ALTER signs SET STORAGE EXTERNAL
"""


def upgrade() -> None:
    for statement in SCHEMA.split(";"):
        op.execute(statement)
