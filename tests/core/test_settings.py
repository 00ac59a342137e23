"""Loading and validation of settings."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backscroll.core.directories import get_home_directory
from backscroll.core.errors import BackscrollError
from backscroll.core.settings import Settings, load_settings


@pytest.fixture(autouse=True)
def env_file(tmp_path, monkeypatch):
    """Clear all settings from the environment and return the path of `.env` in a temporary directory."""
    monkeypatch.chdir(tmp_path)
    for name in Settings.model_fields:
        monkeypatch.delenv(name.upper(), raising=False)
    return tmp_path / ".env"


def test_a_file_saved_on_windows_is_read(env_file):
    env_file.write_bytes(b'\xef\xbb\xbfOWNER_IDS=1, 2\r\nOPENAI_API_KEY=" key "\r\nOPENAI_BASE_URL=\r\n')
    settings = load_settings()
    assert settings.owner_ids == {1, 2}
    assert settings.openai_api_key.get_secret_value() == "key"
    assert settings.openai_base_url is None


@pytest.mark.parametrize(
    ("name", "value"),
    [("OPENAI_BASE_URL", "hunter2:11434"), ("COHERE_API_KEY", "hunter2…"), ("OWNER_IDS", "@hunter2")],
)
def test_invalid_setting_is_reported_without_its_value(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(BackscrollError, match=name) as raised:
        load_settings()
    assert "hunter2" not in str(raised.value)
    assert "\n" not in str(raised.value)


def test_home_directory_expands_a_tilde(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("BACKSCROLL_HOME", "~/chats")
    assert get_home_directory(load_settings()) == tmp_path / "chats"


@pytest.mark.parametrize("relative_path", [".env.example", "docs/settings.md"])
def test_every_setting_is_documented(request, relative_path):
    text = (request.config.rootpath / relative_path).read_text(encoding="utf-8")
    assert [name for name in Settings.model_fields if name.upper() not in text] == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1251"])
def test_a_file_saved_by_powershell_or_notepad_is_read(env_file, encoding):
    env_file.write_bytes("OWNER_IDS=7\r\n# мой токен\r\nFETCHABLE_NETWORKS=10.0.0.0/8, ::1\r\n".encode(encoding))
    settings = load_settings()
    assert settings.owner_ids == {7}
    assert set(map(str, settings.fetchable_networks)) == {"10.0.0.0/8", "::1/128"}


@pytest.mark.parametrize(
    ("line", "setting"),
    [
        ("OWNER_ID=7", "OWNER_IDS"),
        ("export owners=7", "OWNER_IDS"),
        ("OWNER-IDS=7", "OWNER_IDS"),
        ("OWNER_IDS: 7", "OWNER_IDS"),
        ("set OWNER_IDS=7", "OWNER_IDS"),
        ("$env:OWNER_IDS=7", "OWNER_IDS"),
        ("TELEGRAM_BOT_TOKEN=hunter2", "BOT_TOKEN"),
        ("BOT_TOKNE=hunter2", "BOT_TOKEN"),
        ('BOT_TOKEN="hunter2', "BOT_TOKEN"),
        ("OPENAI_KEY=hunter2", "OPENAI_API_KEY"),
        ("OPENAI_API_BASE=hunter2", "OPENAI_BASE_URL"),
        ("DATABASE_URI=hunter2", "DATABASE_URL"),
        ("TOKEN_BUDGET=5", "DAILY_TOKEN_BUDGET"),
    ],
)
def test_a_line_that_is_meant_for_a_setting_is_not_ignored(env_file, line, setting):
    env_file.write_text(f"# A comment\n\n{line}\n")
    with pytest.raises(BackscrollError, match=rf"ine 3 of \.env.* {setting}") as raised:
        load_settings()
    assert "hunter2" not in str(raised.value)


@given(st.sampled_from([name.upper() for name in Settings.model_fields]), st.data())
def test_any_one_letter_typo_is_rejected(env_file, name, data):
    index = data.draw(st.integers(0, len(name) - 1))
    typo = name[:index] + data.draw(st.sampled_from(["", "J", f"J{name[index]}"])) + name[index + 1 :]
    env_file.write_text(f"{typo}=1")
    with pytest.raises(BackscrollError, match=name):
        load_settings()


def test_the_names_of_other_programs_are_ignored(env_file, request):
    names = """POSTGRES_PASSWORD POSTGRES_USER PGPASSWORD COMPOSE_PROFILES COMPOSE_PROJECT_NAME ALL_PROXY TZ PORT
        HF_TOKEN GH_TOKEN HF_HOME OPENAI_ORG_ID OPENAI_LOG DATABASE_USER TEST_DATABASE_URL SLACK_BOT_TOKEN LOG_LEVEL
        SSL_CERT_FILE XDG_CACHE_HOME TIKTOKEN_CACHE_DIR OPENAI_API_VERSION PUBLIC_IP"""
    example = (request.config.rootpath / ".env.example").read_text()
    env_file.write_text(example + "".join(f"{name}=x\n" for name in names.split()) + "OWNER=7\nOWNER_IDS=${OWNER}\n")
    assert load_settings().owner_ids == {7}


def test_a_misspelling_in_the_environment_is_rejected(monkeypatch):
    monkeypatch.setenv("OWNER_ID", "7")
    with pytest.raises(BackscrollError, match=r"OWNER_ID in the environment.*OWNER_IDS"):
        load_settings()
    monkeypatch.setenv("OWNER_IDS", "8")
    assert load_settings().owner_ids == {8}


@pytest.mark.parametrize("value", ["200.000", "200,000", "200 000", "2.000.000", "200k"])
def test_no_integer_is_read_with_a_separator(env_file, value):
    fields = Settings.model_json_schema()["properties"]
    names = [name.upper() for name, field in fields.items() if "integer" in str(field)]
    assert {"DAILY_TOKEN_BUDGET", "METRICS_PORT", "OWNER_IDS"} <= set(names)
    for name in names:
        if name != "OWNER_IDS" or "." in value:
            env_file.write_text(f"{name}={value}\nFACT_THRESHOLD=0.5")
            with pytest.raises(BackscrollError, match=f"{name} is wrong: write a whole number in digits only"):
                load_settings()
