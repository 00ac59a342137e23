"""Bearer tokens for the HTTP API."""

from alembic import op

revision = "0006"
down_revision = "0005"

SCHEMA = """
CREATE TABLE api_tokens (
    chat integer,
    name text,
    digest bytea NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (chat, name)
);
CREATE INDEX tokens_by_digest ON api_tokens (digest)
"""


def upgrade() -> None:
    for statement in SCHEMA.split(";"):
        op.execute(statement)
