"""The redactor's own logic, on plain data."""

import json
import subprocess
import sys
from urllib.parse import quote

import pytest
from detect_secrets.plugins.keyword import DENYLIST
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from plandiff.compare.differences import Difference
from plandiff.redaction import marks, paths
from plandiff.redaction.redactor import Redactor, compile_patterns

HUSH = "hush7hush"
TOKEN = "Hush7" * 8


def conceal(value):
    return Redactor().redact_for_report(value)


@pytest.mark.parametrize(
    "value",
    [
        f"Server=db;Pwd={{{HUSH};x}};Uid=me",
        f"Server=db;Password=two {HUSH};Uid=me",
        f"user=me&password={HUSH}&next=1",
        f"HTTPError for https://shop.test/a?access_token={HUSH}.",
        f"Authorization: Basic {HUSH}==",
        f"GET / HTTP/1.1\r\nCookie: theme=dark; sid={HUSH}\r\n",
        f"db:\npassword: {HUSH.replace('7', '')}\n",
        f"Account(password='{HUSH}')",
        f"Account(password=SecretStr('{HUSH}'))",
        f'<function.Db-open pwd="{HUSH}"/>',
        f"redis://:{HUSH}@cache.test",
        f"<a:SessionToken xmlns:a='b'>{HUSH}</a:SessionToken>",
        f"<Password><![CDATA[{HUSH}]]></Password>",
        f'<input type="hidden" name="csrf_token" value="{HUSH}">',
        f'<add key="ApiKey" value="{HUSH}"/>',
        f'Content-Disposition: form-data; name="password"\r\n\r\n{HUSH}\r\n--edge--',
        f"https://shop.test/api/run?code={HUSH}%3D%3D",
        {"query": {"code": HUSH}},
        f"-----BEGIN RSA PRIVATE KEY-----\n{TOKEN}\n{TOKEN}\n-----END RSA PRIVATE KEY-----",
        json.dumps({"credentials": {"first": HUSH}}),
        json.dumps(json.dumps({"password": f'a"{HUSH}'})),
        *(f"see {prefix}{TOKEN}, please" for prefix in ("ghp_", "glpat-", "sk_live_", "sk-")),
        f"eyJ{TOKEN}.eyJ{TOKEN}.{TOKEN}",
        f"https://hooks.slack.com/services/T1/B1/{TOKEN}",
        {"stripe_key": TOKEN},
        {"SHOP_KEY": HUSH},
        {"apiKeys": [HUSH]},
        {"auth": ["me", HUSH]},
        [{"name": "X-Api-Key", "value": HUSH}],
        {"$type": "SecretBytes", "value": {"_secret_value": {"$type": "bytes", "value": HUSH}}},
        {"pwd": HUSH, "seen": {HUSH: 1}},
        [{"pwd": HUSH * 3}, {"sha256": "0", "start": f'["{HUSH}hu'}, f"{HUSH}... [9 characters"],
    ],
)
def test_a_secret_is_taken_out(value):
    concealed = conceal(value)
    assert "hush" not in repr(concealed).lower()
    assert conceal(concealed) is concealed


@pytest.mark.parametrize(
    "value",
    [
        {"region": "westeurope", "max_tokens": 4096, "sort_key": "created_at", "key": "A-17"},
        {"MAX_TOKENS": "4096", "SORT_KEY": "created_at", "PWD": "/home/me", "AUTH_MODE": "oauth2"},
        {"api_key": "plandiff-placeholder", "token": "<run-key>", "pwd": "$PWD", "secret": ""},
        {"password": "[redacted]", "tokens": ["hello", "world"], "authorization": "approved"},
        {"next_page_token": TOKEN, "idempotency_key": TOKEN, "issue_key": "SHOP-1234"},
        {"credentials": {"region": "westeurope", "type": "service_account"}},
        {"password": {"type": "string", "description": "The user's own"}},
        {"query": {"code": "NO", "key": "A-17"}, "code": TOKEN},
        "<Name>Ada Lovelace</Name><code>print(1234567)</code> https://shop.test/?code=summer",
        {"signature": "Best regards, Ann", "key": "123e4567-e89b-12d3-a456-426614174000"},
        "AP1234567890 shipped from 8.8.8.8, commit " + "9f86d081" * 8,
        "Invalid token: expired. The password: must be longer. Bearer bonds, Bearer certificates",
        "    token = fetch(password=self.password, api_key=api_key, secret=os.environ['S'])",
        'f"Uid={user};Pwd={pwd};" https://shop.test:8080/a@b?sort_key=price&key=A-17',
    ],
)
def test_an_ordinary_value_stays(value):
    assert conceal(value) is value


def test_every_keyword_of_the_detector_is_a_secrets_name():
    for keyword in DENYLIST:
        for name in keyword.replace("_?", "_"), keyword.replace("_?", ""):
            assert HUSH not in repr(conceal({name: HUSH})), name


def test_what_is_around_a_secret_stays():
    text = f"Uid=me;Pwd={HUSH};Region=north https://a.test/?sig=abc%2B12&page=2"
    assert conceal(text) == (
        "Uid=me;Pwd=[redacted:PWD];Region=north https://a.test/?sig=[redacted:SIG]&page=2"
    )


def test_a_short_secret_does_not_eat_words():
    value = {"pwd": "ab", "password": "test", "token": 123456, "n": "ab", "say": "latest test"}
    assert conceal(value) == {
        "pwd": "[redacted:PWD]",
        "password": "[redacted:PASSWORD]",
        "token": "[redacted:TOKEN]",
        "n": "ab",
        "say": "latest [redacted:PASSWORD]",
    }


def test_any_models_fields_are_concealed_but_for_excluded_ones():
    class Later(BaseModel):
        differences: list[Difference]
        exact: str = Field(exclude=True)

    difference = Difference(field="result", path=["db", "pwd"], old="result", modern=HUSH)
    original = Later(differences=[difference], exact=HUSH)
    concealed = conceal(original)
    (shown,) = concealed.differences
    assert (shown.field, shown.old, shown.modern) == (
        "result",
        "[redacted:PWD]",
        "[redacted:PWD_2]",
    )
    assert concealed.exact == original.differences[0].modern == HUSH


def test_a_new_mark_is_unlike_those_that_are_there_and_a_pattern_leaves_them_alone():
    value = [{"pwd": HUSH}, "[redacted:PWD] 42"]
    assert Redactor(compile_patterns([r"\b\d+|PWD"])).redact(value) == [
        {"pwd": "[redacted:PWD_2]"},
        "[redacted:PWD] [redacted:SECRET]",
    ]


SECRETS = st.text("qzj7&<\"'\\é ", min_size=4).map(lambda text: f"q{text}z")


@given(st.lists(SECRETS, min_size=1, max_size=3, unique=True), st.text("qzj ="), st.text("qzj "))
def test_no_secret_outlasts_redaction_and_different_ones_stay_different(secrets, before, after):
    named = [{"pwd": secret} for secret in secrets]
    spelt = [s for secret in secrets for s in (secret, json.dumps(secret)[1:-1], quote(secret))]
    shown, texts = conceal([named, [before + spelling + after for spelling in spelt]])
    assert len({entry["pwd"] for entry in shown}) == len(secrets)
    assert not any(spelling in text for spelling in spelt for text in texts)


@given(SECRETS, st.text("abc ;"), st.text("abc ;"))
def test_filling_undoes_redaction(secret, before, after):
    text, redactor = before + secret + after, Redactor().learn({"pwd": secret})
    marked = redactor.redact(text)
    assert marks.fill(marked, dict(marks.match_marks(marked, text))) == text
    assert redactor.matches_marked(marked, text)
    assert not redactor.matches_marked(marked, f"{before}other{after}")


@pytest.mark.parametrize(
    "piece",
    ["a", "eyJ", "sk-", "pwd=", 'pwd="', "auth=", ";key=", "://a:", "Bearer ", "cookie: ", "["],
)
def test_a_long_text_of_near_misses_keeps_no_secret(piece):
    assert HUSH not in repr(conceal([piece * (2**18 // len(piece)) + HUSH, {"pwd": HUSH}]))


def test_many_secrets_are_all_found():
    secrets = [f"{number:04}-hush" for number in range(500)]
    assert "hush" not in repr(conceal([" ".join(secrets), {"secrets": secrets}]))


def test_the_detector_is_not_imported_for_ordinary_text():
    code = (
        "import sys; from plandiff.redaction.redactor import Redactor;"
        "Redactor().learn_environment().redact_for_report(['KernelInvokeException', 'ab12' * 16]);"
        "sys.exit('detect_secrets' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_only_the_projects_own_paths_become_relative():
    text = 'File "/srv/shop/a.py" in /srv/shop: /srv/shop/b, /srv/shop2/c, /x/srv/shop/d, /app/e'
    assert paths.make_relative(text, (("/srv/shop", "."), ("/app", "."))) == (
        'File "a.py" in .: ./b, /srv/shop2/c, /x/srv/shop/d, /app/e'
    )


@pytest.mark.parametrize(
    "text",
    [
        "sk-python-azure-functions-chatgpt-plugin/main.py",
        "if not api_key:\n    raise ValueError",
        "azure-keyvault-secrets==4.8.0",
        'azure-keyvault-secrets = "^4.8.0"',
    ],
)
def test_a_folder_a_keyword_or_a_version_is_no_secret(text):
    assert conceal(text) == text
