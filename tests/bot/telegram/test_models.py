import contextlib
import json

from hypothesis import given
from hypothesis import strategies as st

from backscroll.bot.telegram.models import TelegramMessage, extract_chat_id, parse_update, salvage_update
from backscroll.bot.updates.parsing import to_stored_message

json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=5),
    lambda children: (
        st.lists(children, max_size=3) | st.dictionaries(st.sampled_from(["id", "chat", "text", "type"]), children)
    ),
    max_leaves=6,
)
corruptible_fields = sorted(
    {*TelegramMessage.model_fields, "unheard_of"} - {"message_id", "chat", "text", "ephemeral_message_id"}
)
VALID_MESSAGE = {"message_id": 5, "date": 1, "chat": {"id": -100, "type": "supergroup"}, "text": "Still here"}


@given(st.dictionaries(st.sampled_from(corruptible_fields), json_values, max_size=5), json_values)
def test_text_and_sender_survive_corruption_of_other_message_fields(corrupted_fields, name):
    raw = json.dumps({"message": VALID_MESSAGE | corrupted_fields | {"from": {"id": 9, "first_name": name}}})
    update = None
    with contextlib.suppress(ValueError):
        update = parse_update(raw)
    message = (update or parse_update(salvage_update(raw))).effective_message
    assert to_stored_message(message).text.startswith("Still here")
    assert message.user.id == 9


@given(st.dictionaries(st.sampled_from(["message", "callback_query", "update_id"]), json_values))
def test_any_update_has_a_queue_id_that_fits_a_bigint(update):
    assert abs(extract_chat_id(update)) < 2**63
