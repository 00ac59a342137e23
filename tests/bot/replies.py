"""Reply functions for the fake LLM."""

from tests.fakes.openai import quote_first_source


def answer_only_about_ovens(request):
    """Return NO_ANSWER to a question that does not mention ovens, otherwise the default completion."""
    should_decline = "sources" in request.data and "oven" not in request.data["question"]
    return "NO_ANSWER" if should_decline else quote_first_source(request)


def make_answer_reply(text):
    """Return a reply function that answers with `text`; structured requests get the default completion."""
    return lambda request: quote_first_source(request) if "response_format" in request.body else text
