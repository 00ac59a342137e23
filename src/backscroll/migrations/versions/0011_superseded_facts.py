"""A superseded fact stays, hidden, so that the change can be undone."""

from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.execute("ALTER TABLE facts ADD superseded_by bigint REFERENCES facts (id) ON DELETE SET NULL")
    op.execute("CREATE INDEX facts_by_successor ON facts (superseded_by)")
