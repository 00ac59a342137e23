"""Evaluates pattern-based fact extraction: python -m benchmarks.facts [--tuning] [EXPORT.json.gz ...]

Without exports, scores the model-labelled sentences. With exports, prints every extracted fact for review.
Uses the held-out two thirds of the sentences, or the later half of each chat; --tuning uses the rest.
"""

import argparse
import gzip
import json
from dataclasses import dataclass, field
from pathlib import Path
from zlib import crc32

from backscroll.core.models.facts import FactCandidate
from backscroll.core.settings import Settings
from backscroll.memory.extraction.patterns import extract_facts_with_patterns

SENTENCES_FILE = Path(__file__).with_name("fact_sentences.tsv")
CONFIDENCE_THRESHOLD = Settings.model_fields["fact_threshold"].default


@dataclass
class ExtractionScore:
    """Extraction outcomes, counted in (sentence, relation) pairs."""

    sentence_count: int = 0
    true_positive_count: int = 0
    false_positives: list[str] = field(default_factory=list)
    false_negatives: list[str] = field(default_factory=list)

    @property
    def precision(self) -> float:
        """The share of extracted pairs that are labelled."""
        return self.true_positive_count / (self.true_positive_count + len(self.false_positives))

    @property
    def recall(self) -> float:
        """The share of labelled pairs that were extracted."""
        return self.true_positive_count / (self.true_positive_count + len(self.false_negatives))


def extract_confident_facts(text: str) -> list[FactCandidate]:
    """Return the fact candidates in `text` that reach the default confidence threshold."""
    return [
        candidate for candidate in extract_facts_with_patterns(text) if candidate.confidence >= CONFIDENCE_THRESHOLD
    ]


def score_sentences(*, held_out: bool) -> ExtractionScore:
    """Compare extracted with labelled relations on the held-out or tuning sentences and return the score."""
    score = ExtractionScore()
    for line in SENTENCES_FILE.read_text("utf-8").splitlines()[1:]:
        labels, sentence = line.split("\t")
        if bool(crc32(sentence.encode()) % 3) == held_out:
            expected = set(labels.split())
            actual = {
                triple.relation.value for candidate in extract_confident_facts(sentence) for triple in candidate.triples
            }
            score.sentence_count += 1
            score.true_positive_count += len(actual & expected)
            score.false_positives += [sentence] * len(actual - expected)
            score.false_negatives += [sentence] * len(expected - actual)
    return score


def print_extracted_facts(export: Path, *, held_out: bool) -> None:
    """Print the facts extracted from each chat in `export`: its later half if `held_out`, else its earlier half."""
    content = json.loads(gzip.decompress(export.read_bytes()))
    texts = []
    for chat in content["chats"]["list"] if "chats" in content else [content]:
        middle = len(chat["messages"]) // 2
        for message in chat["messages"][middle:] if held_out else chat["messages"][:middle]:
            texts.append("".join(part if isinstance(part, str) else part["text"] for part in message.get("text", "")))
    extracted = [(candidate, text) for text in dict.fromkeys(texts) for candidate in extract_confident_facts(text)]
    print(f"{export.name}: {len(extracted)} facts in {len(texts):,} messages")
    for candidate, text in extracted:
        print(f"{candidate.triples[0].relation}\t{candidate.text}\t{' '.join(text.split())[:200]}")


def main() -> None:
    """Parse the arguments and print the extracted facts or the score."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("exports", nargs="*", type=Path)
    parser.add_argument("--tuning", action="store_true")
    arguments = parser.parse_args()
    for export in arguments.exports:
        print_extracted_facts(export, held_out=not arguments.tuning)
    if not arguments.exports:
        score = score_sentences(held_out=not arguments.tuning)
        print(
            f"{score.sentence_count} sentences: {score.true_positive_count} true positives, "
            f"{len(score.false_positives)} false positives, {len(score.false_negatives)} false negatives"
        )
        print(f"precision {score.precision:.1%}, recall {score.recall:.1%}")
        if arguments.tuning:
            print(
                *(f"false positive: {text}" for text in score.false_positives),
                *(f"false negative: {text}" for text in score.false_negatives),
                sep="\n",
            )


if __name__ == "__main__":
    main()
