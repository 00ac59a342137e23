"""Subjects, and which passage belongs to which."""

from alembic import op

revision = "0003"
down_revision = "0002"

SCHEMA = """
CREATE TABLE clusterings (
    chat integer PRIMARY KEY,
    model smallint NOT NULL,
    mean halfvec NOT NULL,
    passages integer NOT NULL,
    placed integer NOT NULL DEFAULT 0,
    named boolean NOT NULL DEFAULT false
);

CREATE TABLE subjects (
    chat integer,
    id smallint,
    name text NOT NULL,
    key_words text[] NOT NULL,
    centre halfvec NOT NULL,
    PRIMARY KEY (chat, id)
);

CREATE TABLE passage_subjects (chat integer, passage bigint, subject smallint, PRIMARY KEY (chat, passage));
CREATE INDEX passages_by_subject ON passage_subjects (subject, chat)
"""


def upgrade() -> None:
    for statement in SCHEMA.split(";"):
        op.execute(statement)
