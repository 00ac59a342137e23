"""Everything that the bot has sent to the fake servers, by destination and in order."""

import json

TELEGRAM, LANGUAGE_MODEL, EMBEDDER, RERANKER = "Telegram chat", "language model", "embedder", "reranker"
DESTINATIONS = (TELEGRAM, LANGUAGE_MODEL, EMBEDDER, RERANKER)


class Outputs:
    def __init__(self, telegram, openai, cohere):
        self._telegram, self._openai, self._cohere = telegram, openai, cohere

    def count_requests(self):
        return {destination: len(self._get_bodies(destination)) for destination in DESTINATIONS}

    def get_texts(self, destination, start_index=0):
        return [json.dumps(body, ensure_ascii=False) for body in self._get_bodies(destination)[start_index:]]

    def _get_bodies(self, destination):
        if destination == TELEGRAM:
            return [parameters for _, parameters in self._telegram.calls if "text" in parameters]
        if destination == RERANKER:
            return [request.body for request in self._cohere.requests]
        return [
            request.body for request in self._openai.requests if ("input" in request.body) == (destination == EMBEDDER)
        ]
