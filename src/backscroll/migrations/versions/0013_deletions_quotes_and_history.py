"""Adds deletion marks, the bot's posted quotes, and what decides how much history a member may search."""

from alembic import op

revision = "0013"
down_revision = "0012"

SCHEMA = """
CREATE TABLE deletion_marks (
    chat integer,
    message bigint,
    confirmed_at timestamptz,
    due_at timestamptz NOT NULL,
    PRIMARY KEY (chat, message)
);
CREATE INDEX deletion_marks_by_due_time ON deletion_marks (due_at);
INSERT INTO deletion_marks SELECT chat, id, NULL, now() FROM messages WHERE hidden & 1 <> 0;

CREATE TABLE bot_quotes (
    chat integer,
    message bigint,
    room bigint,
    receiver bigint,
    reply bigint,
    sent_at timestamptz NOT NULL DEFAULT now(),
    is_erased boolean NOT NULL DEFAULT false,
    PRIMARY KEY (chat, message, room, receiver, reply)
);
CREATE INDEX bot_quotes_by_reply ON bot_quotes (room, reply);
CREATE INDEX bot_quotes_erased ON bot_quotes (room) WHERE is_erased;
INSERT INTO bot_quotes
SELECT cited.chat, quoted.id, room, 0, reply, asked_at,
    EXISTS (SELECT FROM message_tombstones WHERE chat = cited.chat AND message = quoted.id) OR (
        quoted.id = cited.id AND NOT EXISTS (SELECT FROM messages WHERE chat = cited.chat AND id = cited.id)
        AND NOT EXISTS (SELECT FROM groups WHERE chat = cited.chat AND retention_days IS NOT NULL)
    )
FROM exchanges, unnest(replies) AS reply, unnest(cited_chats, cited_messages) AS cited(chat, id), LATERAL (
    SELECT cited.id UNION SELECT parent FROM links WHERE chat = cited.chat AND burst = cited.id AND certainty >= 0.5
) quoted
ON CONFLICT DO NOTHING;

CREATE TABLE member_joins (
    chat integer,
    person bigint,
    joined_at timestamptz NOT NULL,
    PRIMARY KEY (chat, person)
);
ALTER TABLE groups ADD has_visible_history boolean, ADD shares_history boolean NOT NULL DEFAULT false,
    ADD joins_recorded_since timestamptz;
UPDATE groups SET joins_recorded_since = now() WHERE present
"""


def upgrade() -> None:
    for statement in SCHEMA.split(";"):
        op.execute(statement)
