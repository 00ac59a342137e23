"""What several processes of the bot share: who is running, who works on what, and the pace of sending."""

from alembic import op

revision = "0009"
down_revision = "0008"

SCHEMA = """
CREATE TABLE processes (
    id bigint PRIMARY KEY,
    name text NOT NULL,
    receives boolean NOT NULL,
    stopping boolean NOT NULL DEFAULT false,
    backend integer NOT NULL,
    joined_at timestamptz NOT NULL DEFAULT now(),
    seen_at timestamptz NOT NULL DEFAULT now()
);
CREATE TABLE sorting (room bigint PRIMARY KEY, owner bigint NOT NULL);
CREATE TABLE sends (room bigint NOT NULL, receiver bigint NOT NULL, sent_at timestamptz NOT NULL);
CREATE TABLE flood_waits (room bigint PRIMARY KEY, until timestamptz NOT NULL);
ALTER TABLE inbox ADD owner bigint, ADD lane bigint, ADD receipts text
"""


def upgrade() -> None:
    for statement in SCHEMA.split(";"):
        op.execute(statement)
