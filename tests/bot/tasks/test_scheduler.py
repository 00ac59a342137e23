from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from backscroll.bot.tasks.scheduler import get_next_digest_time


@pytest.mark.parametrize(
    ("days", "now", "expected"),
    [
        (1, "2026-03-27 07:59", "2026-03-27 08:00"),
        (1, "2026-03-27 08:00", "2026-03-28 08:00"),
        (1, "2026-03-28 12:00", "2026-03-29 07:00"),
        (7, "2026-03-23 08:00", "2026-03-30 07:00"),
    ],
)
def test_digests_are_due_at_nine_local_time_across_dst_changes(days, now, expected):
    now, expected = (datetime.fromisoformat(timestamp).replace(tzinfo=UTC) for timestamp in (now, expected))
    assert get_next_digest_time(days, ZoneInfo("Europe/Madrid"), now).astimezone(UTC) == expected
