"""Settings, read from the environment or a `.env` file in the working directory."""

import os
from pathlib import Path
from typing import Annotated, Literal

from pydantic import (
    Field,
    HttpUrl,
    IPvAnyNetwork,
    NonNegativeInt,
    PositiveInt,
    SecretStr,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from backscroll.core.env_file import check_env_file, check_environment, export_proxy_variables
from backscroll.core.errors import BackscrollError
from backscroll.core.text.decoding import NotTextError, detect_encoding

_INTEGER_FORMAT = "write a whole number in digits only, with no point, separator or unit"


class Settings(BaseSettings):
    """All settings. Each field is read from the environment variable of the same name in upper case."""

    model_config = SettingsConfigDict(env_file=".env", env_ignore_empty=True, extra="ignore", str_strip_whitespace=True)

    bot_token: SecretStr | None = None
    telegram_api_url: str | None = None
    public_url: str | None = None
    owner_ids: Annotated[frozenset[int], NoDecode] = frozenset()
    listen_host: str = "127.0.0.1"
    listen_port: Annotated[int, Field(ge=0, le=65535)] = 8080
    metrics_host: str = "127.0.0.1"
    metrics_port: Annotated[int, Field(ge=1, le=65535)] | None = None
    log_format: Literal["text", "json"] = "text"

    open_to_all: bool = False
    questions_per_person: PositiveInt = 30
    """Per hour."""
    questions_per_group: PositiveInt = 300
    """Per hour."""
    daily_token_budget: NonNegativeInt = 2_000_000

    facts_per_person: PositiveInt = 50
    facts_per_turn: PositiveInt = 5
    longest_fact: Annotated[int, Field(ge=20, le=900)] = 300
    fact_threshold: Annotated[float, Field(ge=0, le=1)] = 0.7

    fetchable_networks: Annotated[frozenset[IPvAnyNetwork], NoDecode] = frozenset()
    """Private networks that documents and posted links may nevertheless be fetched from."""

    database_url: SecretStr | None = None
    backscroll_home: Path | None = None

    openai_api_key: SecretStr | None = None
    openai_base_url: str | None = None
    llm_model: str | None = None
    fast_model: str | None = None
    embedding_model: str | None = None

    cohere_api_key: SecretStr | None = None
    co_api_url: str | None = None
    rerank_model: str | None = None

    @field_validator("owner_ids", "fetchable_networks", mode="before")
    @classmethod
    def _split_list(cls, value: object) -> object:
        """Split a comma- or space-separated string into a list; return any other `value` unchanged."""
        return value.strip("[] ").replace(",", " ").split() if isinstance(value, str) else value

    @field_validator("telegram_api_url", "public_url", "openai_base_url", "co_api_url")
    @classmethod
    def _validate_url(cls, url: str | None) -> str | None:
        """Validate an HTTP(S) URL and strip its trailing slashes; return None if it is empty."""
        if not url:
            return None
        HttpUrl(url)
        return url.rstrip("/")

    @field_validator("bot_token", "openai_api_key", "cohere_api_key")
    @classmethod
    def _validate_secret(cls, key: SecretStr | None) -> SecretStr | None:
        """Strip whitespace from `key` and require printable ASCII; return None if it is empty."""
        if key is None or not (text := key.get_secret_value().strip()):
            return None
        if not (text.isascii() and text.isprintable()):
            raise ValueError("it holds a character that no key has; copy it again")
        return SecretStr(text)

    @field_validator("*", mode="wrap")
    @classmethod
    def _check_integer(cls, text: object, parse: ValidatorFunctionWrapHandler) -> object:
        """Return the parsed value. Reject an integer with a separator: pydantic would read 2.000 as 2."""
        try:
            value = parse(text)
        except ValidationError as error:
            if error.errors()[0]["type"] == "int_parsing":
                raise ValueError(_INTEGER_FORMAT) from None
            raise
        items = value if isinstance(value, frozenset) else [value]
        if isinstance(text, str) and "." in text and any(type(item) is int for item in items):
            raise ValueError(_INTEGER_FORMAT)
        return value

    @property
    def has_language_model(self) -> bool:
        """Whether an OpenAI key or a compatible server is configured."""
        return bool(self.openai_api_key or self.openai_base_url)


def load_settings() -> Settings:
    """Return the settings, and export the proxy variables of `.env`. Raise BackscrollError for an invalid one."""
    names = [name.upper() for name in Settings.model_fields]
    try:
        env_file = Path(".env")
        encoding = detect_encoding(env_file.read_bytes()) if env_file.is_file() else None
        text = env_file.read_text(encoding) if encoding else ""
        check_env_file(text, names)
        settings = Settings(_env_file_encoding=encoding)  # type: ignore[call-arg]
    except ValidationError as error:
        first_error = error.errors()[0]
        cause = first_error["msg"].removeprefix("Value error, ")
        raise BackscrollError(f"The setting {str(first_error['loc'][0]).upper()} is wrong: {cause}") from None
    except NotTextError, UnicodeDecodeError:
        raise BackscrollError("The file .env is not text: save it again as UTF-8.") from None
    except OSError as error:
        raise BackscrollError(f"Cannot read .env: {error.strerror}") from None
    unknown = {name: value for name, value in os.environ.items() if name.upper() not in names}
    check_environment(unknown, [name for name in names if name.lower() not in settings.model_fields_set])
    export_proxy_variables(text)
    return settings
