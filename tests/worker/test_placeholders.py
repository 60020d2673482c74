"""A placeholder is its variable's own, parses as the real value does, and gives none of it away."""

import base64
import json
import uuid
from urllib.parse import urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plandiff.worker.placeholders import placeholder_for


def address_of(url):
    parts = urlsplit(url)
    return parts.scheme, bool(parts.password), bool(parts.hostname), parts.port


SHAPES = [
    ("postgres://app:zebra@db.zebra:5432/zebra", address_of),
    ("https://hooks.zebra/T0/zebra?sig=zebra", address_of),
    ("00482100", lambda text: (text.isdigit(), len(text))),
    ("1b4e28ba-2fa1-41d2-883f-0016d3cca427", lambda text: uuid.UUID(text).version),
    ("9f86d081884c7d659a2feaa0c55ad015", lambda text: len(bytes.fromhex(text))),
    ("zebra7Qm-k2XvB9rTn4WcYp8Ls1HdJf6AeUo3Gi5MzK=", lambda t: len(base64.urlsafe_b64decode(t))),
    ("JBSWY3DPEHPK3PXP", lambda text: len(base64.b32decode(text))),
    ("sk-zebra9f86d081884c7d659a2f", lambda text: (text[:3], len(text))),
    ('{"type": "zebra", "id": 77, "scopes": ["zebra"]}', lambda text: list(json.loads(text))),
    ("AccountName=zebra;AccountKey=zebra", lambda t: [p.split("=")[0] for p in t.split(";")]),
]


@pytest.mark.parametrize(("real", "shape_of"), SHAPES)
def test_it_has_the_shape_and_none_of_the_content(real, shape_of):
    made_up = placeholder_for("MAIL_KEY", real)
    assert shape_of(made_up) == shape_of(real)
    assert "zebra" not in made_up and made_up not in (real, placeholder_for("BILLING_KEY", real))


@given(st.text(min_size=1) | st.sampled_from([real for real, _ in SHAPES]))
def test_a_placeholder_is_its_own_placeholder(real):
    made_up = placeholder_for("MAIL_KEY", real)
    assert placeholder_for("MAIL_KEY", made_up) == made_up
