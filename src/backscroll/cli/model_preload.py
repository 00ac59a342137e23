"""Preloads the local models on another core while a command is still importing its modules."""

from backscroll.core.settings import load_settings
from backscroll.providers.embedders import local as local_embedder
from backscroll.providers.local.encoder import preload_model
from backscroll.providers.rerankers import local as local_reranker


def preload_models() -> None:
    """Start loading the local reranker and the default embedder, unless the settings select other models."""
    settings = load_settings()
    if not settings.cohere_api_key:
        preload_model(local_reranker.MODEL)
    # The embedding model's name is stored in the database; preloading the wrong one only wastes CPU time.
    if not (settings.embedding_model or settings.openai_api_key):
        preload_model(local_embedder.DEFAULT_MODEL)
