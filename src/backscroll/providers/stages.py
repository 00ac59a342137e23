"""The models that answering uses, and the timeouts of its optional stages."""

import asyncio
import logging
from collections.abc import Awaitable
from dataclasses import dataclass

from backscroll.core.errors import ProviderError
from backscroll.core.metrics import measure_duration
from backscroll.providers.protocols import Embedder, Reranker
lazy from backscroll.providers.llm.client import LanguageModel

log = logging.getLogger(__name__)

STAGE_TIMEOUT_SECONDS = {"planning": 8, "embedding": 8, "reranking": 12, "writing": 45}


@dataclass(frozen=True, slots=True)
class AnsweringModels:
    """The embedder, the reranker and the optional language models."""

    embedder: Embedder
    reranker: Reranker
    writer: LanguageModel | None = None
    planner: LanguageModel | None = None


async def run_optional_stage[Result](stage: str, awaitable: Awaitable[Result]) -> Result | None:
    """Await `awaitable`; return None on ProviderError or on the timeout of `stage`.

    Only lexical retrieval is required for an answer.
    """
    try:
        with measure_duration(stage):
            async with asyncio.timeout(STAGE_TIMEOUT_SECONDS[stage]):
                return await awaitable
    except (ProviderError, TimeoutError) as error:
        log.warning("Skipping the %s stage: %s", stage, str(error) or "timed out.")
        return None
