"""Trains the thread model's neural network.

The network scores "has no reply link, and answers this candidate". Adding the log odds that the sender uses
Reply gives the score of an explicit reply. One softmax therefore covers every outcome for a burst: reply to a
candidate, answer one without a link, or start a thread. Explicit replies then serve as training labels, while
their bias towards non-obvious parents is absorbed by the log odds, which inference does not use.
"""

from dataclasses import dataclass, fields

import numpy as np

from backscroll.ingestion.threads.features import Array

HIDDEN_LAYER_SIZES = (64, 32)
EPOCHS = 8
BATCH_SIZE = 128
LEARNING_RATE = 0.006
WEIGHT_DECAY = 0.05


@dataclass(frozen=True)
class TrainingExamples:
    """Training arrays with one row per burst."""

    features: Array
    candidate_mask: Array
    reply_log_odds: Array
    """The log odds that a user who answers each candidate uses Reply."""
    parent_mask: Array
    """The candidates of which one is the parent: all of them for an unlabelled burst without a reply link."""
    is_reply: Array
    could_reply: Array
    """False for IRC, and for labelled bursts, which were selected for having no reply link."""
    sample_weight: Array

    @classmethod
    def concatenate(cls, parts: list[TrainingExamples]) -> TrainingExamples:
        """Return the rows of all `parts` as one set of examples."""
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def __getitem__(self, rows: Array) -> TrainingExamples:
        return TrainingExamples(*(getattr(self, field.name)[rows] for field in fields(self)))


def train_network(examples: TrainingExamples, rng: np.random.Generator) -> dict[str, Array]:
    """Train with AdamW, warm-up and linear decay; return the weights in the format that the product loads."""
    sample = examples.features[::50].astype(np.float32)
    # The standard deviation has a floor, so that rare binary features do not dominate after scaling.
    mean, std = sample.mean(axis=(0, 2))[:, None], np.maximum(sample.std(axis=(0, 2)), 0.3)[:, None]
    weights = _initialize_weights(examples, rng)
    momentum = {name: np.zeros_like(weight) for name, weight in weights.items()}
    variance = {name: np.zeros_like(weight) for name, weight in weights.items()}
    order = np.concatenate([rng.permutation(len(examples.sample_weight)) for _ in range(EPOCHS)])
    batches = np.array_split(order, len(order) // BATCH_SIZE)
    for step, rows in enumerate(batches, 1):
        learning_rate = LEARNING_RATE * min(step / 200, 1) * (1 - step / len(batches))
        gradients = _compute_gradients(_fold_standardization(weights, mean, std), examples[rows])
        gradients["first"] = (gradients["first"] - gradients["first_bias"] * mean.T) / std.T
        for name, gradient in gradients.items():
            momentum[name] += 0.1 * (gradient - momentum[name])
            variance[name] += 0.01 * (gradient**2 - variance[name])
            weights[name] -= learning_rate * (
                momentum[name] / (np.sqrt(variance[name]) + 1e-6) + WEIGHT_DECAY * weights[name]
            )
    return _fold_standardization(weights, mean, std)


def _initialize_weights(examples: TrainingExamples, rng: np.random.Generator) -> dict[str, Array]:
    """Return random layer weights and zero biases, sized for the features of `examples`."""
    sizes = (examples.features.shape[1], *HIDDEN_LAYER_SIZES, 1)
    weights = {
        name: rng.normal(0, input_size**-0.5, (output_size, input_size))
        for name, input_size, output_size in zip(("first", "second", "last"), sizes, sizes[1:], strict=False)
    }
    weights["first_bias"], weights["second_bias"] = (np.zeros((size, 1)) for size in HIDDEN_LAYER_SIZES)
    return {name: weight.astype(np.float32) for name, weight in weights.items()}


def _fold_standardization(weights: dict[str, Array], mean: Array, std: Array) -> dict[str, Array]:
    """Return `weights` with feature standardization by `mean` and `std` folded into the first layer."""
    first_layer = weights["first"] / std.T
    return weights | {"first": first_layer, "first_bias": weights["first_bias"] - first_layer @ mean}


def _compute_gradients(weights: dict[str, Array], batch: TrainingExamples) -> dict[str, Array]:
    """Run the forward and backward passes on `batch` and return the gradient of each weight array."""
    inputs = batch.features.swapaxes(0, 1).astype(np.float32, order="C").reshape(batch.features.shape[1], -1)
    first_activations = np.maximum(weights["first"] @ inputs + weights["first_bias"], 0)
    second_activations = np.maximum(weights["second"] @ first_activations + weights["second_bias"], 0)
    scores = (weights["last"] @ second_activations).reshape(batch.candidate_mask.shape)
    without_reply, with_reply = _compute_score_gradients(scores, scores + batch.reply_log_odds, batch)

    score_gradient = (without_reply + with_reply).reshape(1, -1)
    second_gradient = weights["last"].T * score_gradient * (second_activations > 0)
    first_gradient = (weights["second"].T @ second_gradient) * (first_activations > 0)
    return {
        "first": first_gradient @ inputs.T,
        "first_bias": first_gradient.sum(axis=1, keepdims=True),
        "second": second_gradient @ first_activations.T,
        "second_bias": second_gradient.sum(axis=1, keepdims=True),
        "last": score_gradient @ second_activations.T,
    }


def _compute_score_gradients(without_reply: Array, with_reply: Array, batch: TrainingExamples) -> list[Array]:
    """Return the gradients for both score arrays of the negative log of the correct outcomes' total probability."""
    scores = np.hstack([without_reply, with_reply])
    may_reply_to = batch.candidate_mask & batch.could_reply[:, None]
    may_reply_to[:, 0] = False
    possible_mask = np.hstack([batch.candidate_mask, may_reply_to])
    correct_mask = np.hstack(
        [batch.parent_mask & ~batch.is_reply[:, None], batch.parent_mask & batch.is_reply[:, None]]
    )
    return np.hsplit(
        (_compute_masked_softmax(scores, possible_mask) - _compute_masked_softmax(scores, correct_mask))
        * batch.sample_weight[:, None],
        2,
    )


def _compute_masked_softmax(scores: Array, mask: Array) -> Array:
    """Return the row-wise softmax of `scores` over the entries where `mask` is true."""
    scores = np.where(mask, scores, -np.inf)
    # The floor keeps subnormal numbers, which are very slow, out of the products.
    exponentials = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), -30)) * mask
    return exponentials / exponentials.sum(axis=1, keepdims=True)
