"""Who a forward is from, the weeks that bans hide, and counts that spare reading a whole chat."""

from alembic import op

revision = "0008"
down_revision = "0007"

SCHEMA = """
ALTER TABLE messages ADD COLUMN forwarded_from_id bigint;
CREATE INDEX messages_forwarded ON messages (chat, forwarded_from_id) WHERE forwarded_from IS NOT NULL;
CREATE INDEX messages_under_bans ON messages (chat, sender_id) WHERE hidden & 2 <> 0;

CREATE TABLE bans (
    chat integer,
    sender_id bigint,
    banned_at timestamptz,
    person bigint NOT NULL,
    PRIMARY KEY (chat, sender_id, banned_at)
);

CREATE TABLE message_counts (chat integer, hour integer, messages integer NOT NULL, PRIMARY KEY (chat, hour));
INSERT INTO message_counts
SELECT chat, floor(date_part('epoch', sent_at) / 3600), count(*) FROM messages GROUP BY 1, 2;

ALTER TABLE subjects ADD COLUMN size integer NOT NULL DEFAULT 0;
UPDATE subjects s SET size = (SELECT count(*) FROM passage_subjects WHERE chat = s.chat AND subject = s.id)
"""


def upgrade() -> None:
    for statement in SCHEMA.split(";"):
        op.execute(statement)
