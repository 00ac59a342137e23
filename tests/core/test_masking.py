"""Detection and masking of credentials in text."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mnemonic import Mnemonic

from backscroll.core.masking.masks import MASK, find_credentials, mask_credentials
from tests.credentials import BASE58, HEX, make_key_lines, make_seed_words, make_token, to_pem

TOKEN = make_token(32)
HASH = make_token(64, HEX)
WORDS = make_seed_words()

CREDENTIALS = [
    ("server=1\nrpcuser=bob\nrpcpassword={}\nrpcport=8332", "tulip"),
    *(
        ("rpcpassword={}", value)
        for value in ("nodepassword", "SuperSecretKey", "red.tulip", "Tu1ip(3)x", "%tG7h", "*tG7h")
    ),
    ("postgres://bob:{}@db.invalid/shop", "tu/lip9"),
    ("{} 0429", "4539 1488 0343 6467"),
    ("bitcoind -rpcpassword={} -daemon", "Tulip#42!"),
    ("export DB_PASSWORD='{}'", "two words"),
    ('{{"user": "bob", "password": "{}"}}', "tulip42"),
    ('body={{\\"password\\":\\"{}\\"}}', "tulip42"),
    ("db:\n  user: bob\n  password: {}\n", "tulip42"),
    ("spring.datasource.password: {}", "tulip42"),
    ("[database]\npassword = {}", "tulip42"),
    ("<password>{}</password>", "tulip42"),
    ("Server=db;Uid=bob;Pwd={};Database=shop", "tulip42"),
    ("try postgres://bob:{}@db.invalid:5432/shop", "tul@ip42"),
    ("redis://:{}@localhost", "tulip42"),
    ("https://api.invalid/v1?access_token={}&page=2", TOKEN),
    ("https://maps.invalid/v1?q=1&key={}", TOKEN),
    ("GET /v1 Authorization: Bearer {} 200", TOKEN),
    ("Cookie: theme=dark; JSESSIONID={}; lang=en", make_token(32, HEX)),
    ("curl -s -u bob:{} localhost", "tulip42"),
    ("mysql -u root -p{} shop", "tulip42"),
    ("tool login --password {} --verbose", "tulip42"),
    ("my api key is {}, why does it fail?", TOKEN),
    ("here is the private key: {}", f"0x{HASH}"),
    ("вот мой приватный ключ {}", HASH),
    ("PRIVATE_KEY={}", HASH),
    ("AWS_SECRET_ACCESS_KEY={}", make_token(40)),
    ("use {} for now", f"sk-proj-{make_token(48)}"),
    ("ёжик 🦔 {} ok", f"SG.{make_token(22)}.{make_token(43)}"),
    ("try {}", f"ghp_{make_token(36)}"),
    ("try {}", f"dop_v1_{HASH}"),
    ("https://api.telegram.invalid/bot{}/getMe", f"7012345678:AA{make_token(33)}"),
    ("got {} back", f"eyJ{make_token(20)}.eyJ{make_token(50)}.{make_token(43)}"),
    ("sweep {} please", f"L{make_token(51, BASE58)}"),
    ("import {}", f"xprv{make_token(107, BASE58)}"),
    ("card {}, expires 04/29", "4539 1488 0343 6467"),
    ("card: {}.", "4539148803436467"),
    ("amex {}", "3714-496353-98431"),
    (to_pem(["{}"]), "\n".join(make_key_lines(200))),
    (to_pem(["{}"]).replace("\n", "\\n"), "\\n".join(make_key_lines(200))),
    ("-----BEGIN OPENSSH PRIVATE KEY-----\n{}\nis it broken?", "\n".join(make_key_lines(192))),
    ("Restoring: {}. Balance is 0", " ".join(WORDS).replace(WORDS[5], WORDS[5] + "x")),
    ("Restoring: {}", " ".join(make_seed_words(24)).upper()),
    ("1. {}", "\n".join(f"{number}. {word.title()}" for number, word in enumerate(WORDS, 1)).removeprefix("1. ")),
    ('["{}"]', json.dumps(WORDS)[2:-2]),
]

ORDINARY_TEXTS = [
    "The wifi password is on the fridge",
    "the door code is 4471",
    "The wifi password is tulip42",
    "Wifi password: tulip42",
    "wifi password = tulip42",
    "Network: Bakery\nPassword: tulip42",
    "Forgot your password: tap Reset",
    "https://us02web.zoom.us/j/81234567890?pwd=" + TOKEN,
    "rpcpassword=<your password>",
    "API_KEY=your_api_key_here",
    "password=${DB_PASSWORD} token={{token}} secret=$SECRET pwd=*****",
    "OPENAI_API_KEY=sk-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx",
    "postgres://user:password@localhost/db",
    'password = os.environ["DB_PASSWORD"]; token = response.token',
    "Authorization: Token SERVICE_API_TOKEN",
    'connect(password=os.getenv("X"), secret=self.secret) set PWD=%DB_PWD%',
    "https://social.invalid:8443/users/@bob",
    "max_tokens=4096 bypass=enabled",
    "Authorization: Bearer ${accessToken}",
    f"token: 0x{make_token(40, HEX)}",
    f"https://swap.invalid/?token={make_token(44, BASE58)}",
    f"send it to bc1q{make_token(38, 'qpzry9x8gf2tvdw0s3jn54khce6mua7l')} or 1{make_token(33, BASE58)}",
    f"the transaction is 0x{HASH}",
    f"Never share a private key. The txid is {HASH}",
    f"public_key={HASH}",
    f"fixed in {make_token(40, HEX)}",
    f"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5{make_token(48)} bob@laptop",
    "order 4539148803436468 at 1735689600000, call +49 1512 3456 7890",
    "Please contact me via private message. STAFF WILL NEVER CONTACT YOU FIRST",
    "moon rocket " * 12,
    "the file starts with -----BEGIN RSA PRIVATE KEY----- and goes on",
]


@pytest.mark.parametrize(("template", "credential"), CREDENTIALS, ids=lambda value: value[:20])
def test_a_credential_is_masked_and_the_text_around_it_is_unchanged(template, credential):
    masked = mask_credentials(template.format(credential))
    assert masked == template.format(MASK) or (masked == MASK and "PRIVATE KEY" in template)
    assert mask_credentials(masked) == masked


@pytest.mark.parametrize("text", ORDINARY_TEXTS, ids=lambda text: text[:30])
def test_ordinary_answers_placeholders_and_public_identifiers_are_not_masked(text):
    assert mask_credentials(text) == text


@pytest.mark.parametrize("language", Mnemonic.list_languages())
def test_seed_phrases_are_masked_in_every_language(language):
    for seed in range(20):
        assert mask_credentials(" ".join(make_seed_words(language=language, seed=seed))) == MASK


FRAGMENTS = [*WORDS, TOKEN, HASH, "password", "token", "://", "=", ":", "@", '"', "\\", " ", "\n", "İ", "🦔", "\ud800"]


@given(st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3), max_size=40).map("".join))
def test_spans_are_ordered_and_inside_any_text(text):
    offsets = [offset for span in find_credentials(text) for offset in span]
    assert offsets == sorted(set(offsets))
    assert all(0 <= offset <= len(text) for offset in offsets)
