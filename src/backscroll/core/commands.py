"""The names of the bot's slash commands."""

from enum import StrEnum


class CommandName(StrEnum):
    """The bot's slash commands."""

    ASK = "ask"
    SEARCH = "search"
    SUMMARY = "summary"
    WHO = "who"
    RESET = "reset"
    REMEMBER = "remember"
    MEMORY = "memory"
    FORGET = "forget"
    OPTOUT = "optout"
    OPTIN = "optin"
    MYDATA = "mydata"
    FORGETME = "forgetme"
    STATUS = "status"
    SETTINGS = "settings"
    IMPORT = "import"
    LEARN = "learn"
    DOCS = "docs"
    HELP = "help"
    START = "start"
