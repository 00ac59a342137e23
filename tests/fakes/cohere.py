"""A fake of Cohere's rerank endpoint."""

from tests.fakes.loopback import FakeApiServer, FakeResponse, split_words

API_KEY = "co-fake"
MODELS = {"rerank-v5.0-pro", "rerank-v5.0-fast", "rerank-v4.0-pro", "rerank-v4.0-fast", "rerank-v3.5"}


def make_error(status, message):
    """Return an error response in Cohere's format."""
    return FakeResponse(status, {"id": "fake", "message": message})


RATE_LIMITED = make_error(429, "You are using a Trial key, which is limited to 10 API calls / minute.")
SERVER_ERROR = make_error(500, "internal server error")


def compute_word_overlap(query, document):
    """Return the fraction of the distinct words of `query` that occur in `document`."""
    query_words = set(split_words(query))
    return len(query_words & set(split_words(document))) / max(len(query_words), 1)


class FakeCohere(FakeApiServer):
    """A fake Cohere server. `relevance(query, document)` returns each score, from 0 to 1."""

    def __init__(self, relevance=compute_word_overlap):
        super().__init__()
        self.relevance = relevance

    @property
    def environment(self):
        """The environment variables that point the product at this server."""
        return {"CO_API_URL": self.url, "COHERE_API_KEY": API_KEY}

    def respond(self, request, api_key):
        """Validate `request` and return its documents ranked by `relevance`."""
        body = request.body
        documents = body.get("documents", ())
        if api_key != API_KEY:
            return make_error(401, f"invalid api token {api_key}")
        if request.path != "/v2/rerank" or body.get("model") not in MODELS:
            return make_error(404, "model not found")
        if not body.get("query", "").strip() or not 0 < len(documents) <= 10_000:
            return make_error(400, "invalid request: a query and 1 to 10000 documents are required")
        if not all(isinstance(document, str) and document.strip() for document in documents):
            return make_error(400, "invalid request: documents must be strings that are not empty")
        results = [
            {"index": index, "relevance_score": self.relevance(body["query"], document)}
            for index, document in enumerate(documents)
        ]
        results.sort(key=lambda result: -result["relevance_score"])
        return FakeResponse(200, {"id": "fake", "results": results[: body.get("top_n")]})
