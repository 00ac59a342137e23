"""Prediction of the parents of messages that are not explicit replies."""

import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backscroll.core.models.records import Burst, Message, MessageId
from backscroll.ingestion.indexing.bursts import group_bursts
from backscroll.ingestion.threads.reply_model import CONTEXT_WINDOW_SIZE, predict_parents

NOON = datetime(2024, 3, 1, 12, tzinfo=UTC)
NAMES = ["Anna Lee", "Борис", "王小明", "José", "", "🙂", *(f"Member{number}" for number in range(30))]
WORDS = [
    *("anna", "Борису", "小明你好", "José:", "@nick_3", "thanks", "hi", "?", "да", "https://example.org", "\n", "👍"),
    *(f"member{number}" for number in range(30)),
    *(f"word{number}" for number in range(150)),
]


def make_bursts(*lines):
    """Return one burst per line: (minutes after NOON, sender, text[, index of the line replied to])."""
    senders = list(dict.fromkeys(line[1] for line in lines))
    return [
        Burst((Message(number, NOON + timedelta(minutes=minutes), senders.index(name) + 1, name, text, *reply_to),))
        for number, (minutes, name, text, *reply_to) in enumerate(lines)
    ]


def generate_bursts(seed, message_count):
    """Return random bursts whose mentions and replies cross the context window, with non-monotonic times."""
    rng = random.Random(seed)
    people = rng.sample(range(len(NAMES)), rng.choice((2, 8, len(NAMES))))
    messages, now = [], NOON
    for number in range(message_count):
        now += timedelta(seconds=rng.choice((-5, 0, 3, 20, 20, 90, 90, 900, 100_000)))
        person = rng.choice(people)
        messages.append(
            Message(
                id=MessageId(number),
                sent_at=now,
                sender_id=person or None,
                sender_name=NAMES[person],
                text=" ".join(rng.choices(WORDS, k=rng.choice((0, 1, 4, 8, 60)))),
                reply_to=number - rng.randint(-2, 2 * CONTEXT_WINDOW_SIZE) if rng.random() < 0.3 else None,
                sender_handle=rng.choice((None, f"nick_{person}")),
            )
        )
    return group_bursts(messages)


def predict_from_window(bursts, index):
    """Return the parent predictions for `bursts[index]`, computed from its context window only."""
    offset = max(index - CONTEXT_WINDOW_SIZE, 0)
    (predictions,) = predict_parents(bursts[offset : index + 1], index - offset)
    return [(offset + parent, probability) for parent, probability in predictions]


def predict_last_parent(bursts):
    """Return the index of the most probable parent of the last burst."""
    return predict_parents(bursts)[-1][0][0]


@settings(derandomize=True, max_examples=12, deadline=None)
@given(st.integers(0, 2**32), st.integers(0, 3 * CONTEXT_WINDOW_SIZE))
def test_prediction_depends_only_on_its_context_window(seed, start):
    bursts = generate_bursts(seed, 3 * CONTEXT_WINDOW_SIZE)
    all_predictions = predict_parents(bursts)
    assert any(all_predictions)
    assert all_predictions == [predict_from_window(bursts, index) for index in range(len(bursts))]
    assert predict_parents(bursts, start) == all_predictions[start:]


def test_predictions_do_not_depend_on_batch_boundaries():
    bursts = generate_bursts(1, 3000)
    batched_predictions = [
        predictions
        for start in range(0, len(bursts), 333)
        for predictions in predict_parents(bursts[: start + 333], start)
    ]
    assert predict_parents(bursts) == batched_predictions


def test_predictions_are_at_most_three_earlier_bursts_sorted_by_probability():
    bursts = generate_bursts(2, 500)
    all_predictions = predict_parents(bursts)
    assert max(map(len, all_predictions)) == 3
    for index, predictions in enumerate(all_predictions):
        probabilities = [probability for _, probability in predictions]
        assert all(max(index - CONTEXT_WINDOW_SIZE, 0) <= parent < index for parent, _ in predictions)
        assert all(0.1 <= probability == round(probability, 2) for probability in probabilities)
        assert probabilities == sorted(probabilities, reverse=True)
        assert sum(probabilities) <= 1.02


def test_predictions_ignore_gaps_between_message_numbers():
    def renumber_message(message):
        return replace(message, id=message.id * 7, reply_to=message.reply_to and message.reply_to * 7)

    bursts = generate_bursts(3, 200)
    assert predict_parents(
        [Burst(tuple(map(renumber_message, burst.messages))) for burst in bursts]
    ) == predict_parents(bursts)


def test_no_parent_is_predicted_for_a_first_burst_or_a_reply():
    assert predict_parents([]) == []
    assert predict_parents(make_bursts((0, "Anna", "Is it open?"), (1, "Boris", "Yes, until six", 0))) == [[], []]


def test_a_chat_of_photos_without_words_is_still_linked():
    assert predict_last_parent(make_bursts((0, "Anna", ""), (1, "Boris", "", 0), (1.2, "Anna", ""))) in (0, 1)


def test_a_greeting_and_a_question_after_a_silence_start_a_conversation():
    bursts = make_bursts(
        (0, "Anna", "Is the library open on Sunday?"),
        (2, "Boris", "Until six"),
        (900, "Carla", "Hi all! Does anyone know a good dentist near the station?"),
    )
    predictions = predict_parents(bursts)
    assert predictions[1][0][0] == 0
    assert predictions[2] == []


@pytest.mark.parametrize(
    ("askers", "questions", "answer"),
    [
        (("Anna Lee", "Boris Kim"), ("Where can I park?", "Who sells firewood?"), "{}, try behind the church"),
        (("Анна Ли", "Борис Ким"), ("Где припарковаться?", "Кто продаёт дрова?"), "{}, попробуйте за церковью"),
        (("María Paz", "José Gil"), ("¿Dónde aparco?", "¿Quién vende leña?"), "{}: prueba detrás de la iglesia"),
        (("小明", "丽华"), ("哪里可以停车？", "谁卖木柴？"), "{}，去教堂后面看看"),
    ],
)
@pytest.mark.parametrize("asker", [0, 1])
def test_first_name_identifies_the_parent_question(askers, questions, answer, asker):
    bursts = make_bursts(
        (0, askers[0], questions[0]),
        (1, askers[1], questions[1]),
        (2, "Zed", "👍"),
        (3, "Helper", answer.format(askers[asker].split()[0])),
    )
    assert predict_last_parent(bursts) == asker


@pytest.mark.parametrize("asker", [0, 1])
def test_username_identifies_the_parent_question(asker):
    bursts = make_bursts(
        (0, "Anna", "Where can I park?"),
        (1, "Boris", "Who sells firewood?"),
        (2, "Zed", "👍"),
        (3, "Helper", "@night_sparrow try behind the church"),
    )
    bursts[asker] = Burst((replace(bursts[asker].first_message, sender_handle="Night_Sparrow"),))
    assert predict_last_parent(bursts) == asker


@pytest.mark.parametrize(
    ("questions", "answers"),
    [
        (
            ("How do I renew a parking permit?", "When is garden waste collected?"),
            ("parking permits are renewed at the town hall", "they collect garden waste on Mondays"),
        ),
        (
            ("Как продлить разрешение на парковку?", "Когда вывозят садовый мусор?"),
            ("разрешения для парковки можно продлить в мэрии", "садовый мусор вывозят по средам"),
        ),
        (("停车许可证怎么续期？", "花园垃圾什么时候收？"), ("停车许可证在市政厅续期", "花园垃圾每周一收")),
    ],
)
@pytest.mark.parametrize("asker", [0, 1])
def test_shared_words_identify_the_parent_question(questions, answers, asker):
    bursts = make_bursts((0, "Anna", questions[0]), (1, "Boris", questions[1]), (3, "Helper", answers[asker]))
    assert predict_last_parent(bursts) == asker


def test_thanks_link_to_the_reply_that_their_sender_received():
    bursts = make_bursts(
        (0, "Anna", "Where can I park?"),
        (1, "Boris", "Who sells firewood?"),
        (2, "Carla", "Behind the church", 0),
        (3, "Dmitri", "The farm by the bridge", 1),
        (4, "Anna", "Thanks, that worked"),
    )
    assert predict_last_parent(bursts) == 2
