"""What is taken apart of a body can be put together again."""

from hypothesis import given
from hypothesis import strategies as st

from plandiff import bodies, cookies

TEXTS = st.text(st.characters(exclude_characters="\0", exclude_categories=["Cs"]))
NAMES = st.text("abc é_.", min_size=1).map(str.strip).filter(bool)


@given(
    TEXTS,
    st.sampled_from(["utf-8", "utf-16"]),
    st.sampled_from(["", "gzip", "deflate", "br", "zstd"]),
)
def test_text_comes_back_from_any_encoding(text, charset, compression):
    data = bodies.compress(text.encode(charset), compression)
    body = bodies.decode(data, f"text/plain; charset={charset}", compression)
    assert (body.text, body.charset, body.compression) == (text, charset, compression)


@given(
    st.binary(),
    st.sampled_from(["", "text/html", "a/b; charset=wrong"]),
    st.sampled_from(["", "gzip"]),
)
def test_a_body_is_never_taken_for_text_that_would_not_give_it_back(data, content_type, encoding):
    body = bodies.decode(data, content_type, encoding)
    assert body.text is None or body.text.encode(body.charset) == body.data


@given(
    st.lists(st.builds(bodies.Part, NAMES, st.binary(), st.none() | NAMES), min_size=1, max_size=3)
)
def test_a_multipart_form_comes_back(parts):
    assert bodies.read_parts(*bodies.write_parts(parts)) == parts


def test_cookies_go_by_path_and_are_dropped_only_when_the_server_says_so():
    jar = cookies.Jar()
    past = "Expires=Wed, 01 May 2024 12:00:00 GMT"
    jar.store_cookies(
        "/shop/login", [("Set-Cookie", "a=1"), ("Set-Cookie", f"b=2; Path=/; {past}")]
    )
    assert [jar.cookies_for(path) for path in ("/shop?x", "/shops")] == [
        {"a": "1", "b": "2"},
        {"b": "2"},
    ]
    jar.store_cookies("/", [("set-cookie", "b=; Max-Age=0; Path=/")])
    assert jar.cookies_for("/") == {}
