"""What a run sends is compared, whichever client sends it, and under replay nothing goes out."""

import json
import re
from contextlib import closing

import pytest
from clients import CLIENTS, POSTING

from plandiff.cases.loading import load_case
from plandiff.gate.main import Gate
from plandiff.gate.options import Options

URL = "https://shop.invalid/pay"
ANSWERED = "network: replay\nhttp: [{match: '.', body: done}]\n"


def run(folder, old, modern=None, more=ANSWERED):
    """Each side's function evaluates its own expression."""
    for side, expression in (("old", old), ("modern", modern or old)):
        body = f"async def f(self):\n    return {expression}"
        folder.plugin(body, f"{side}.py", f"{POSTING}\nimport socket\nURL = {URL!r}")
    plugins = "plugins: {P: {old: 'old.py:P', modern: 'modern.py:P'}}"
    return folder.result(f"plan: <plan><function.P-f/></plan>\n{plugins}\n{more}")


@pytest.mark.parametrize("client", CLIENTS)
def test_what_a_client_adds_by_itself_is_no_difference(folder, client):
    sending = (
        "await post({!r}, URL + '/a%20b?x=1&y=2', {{'n': 1, 'm': 'é'}}, {{'X-Shop': 'north'}})"
    )
    result = run(folder, sending.format("requests"), sending.format(client))
    assert (result.verdict, result.modern.result, result.unseen) == ("same", "done", [])
    assert result.modern.steps[0].http[0].request == {
        "method": "POST",
        "url": f"{URL}/a b",
        "query": {"x": "1", "y": "2"},
        "headers": {"x-shop": "north"},
        "json": {"n": 1, "m": "é"},
    }


@pytest.mark.parametrize("client", CLIENTS)
def test_a_live_request_is_sent_and_compared(folder, service, client):
    sides = (f"len(await post({client!r}, '{service.url}/pay', {{'amount': {n}}}))" for n in (1, 9))
    result = run(folder, *sides, more="")
    assert [(d.cause, d.path, d.old, d.modern) for d in result.differences] == [
        ("request-changed", [0, "json", "amount"], 1, 9)
    ]
    assert (sorted(json.loads(body)["amount"] for *_, body in service.seen), result.unseen) == (
        [1, 9],
        [],
    )


@pytest.mark.parametrize(
    ("old", "modern"),
    [
        ("requests.get(URL)", "requests.delete(URL)"),
        ("requests.get(URL)", "requests.get(URL + 's')"),
        ("requests.get(URL + '/a%2Fb')", "requests.get(URL + '/a/b')"),
        ("requests.get(URL + '/a%2Fb')", "requests.get(URL + '/a%252Fb')"),
        ("requests.get(URL + '/%FE')", "requests.get(URL + '/%FF')"),
        ("httpx.get(URL, headers={'Host': 'north'})", "httpx.get(URL, headers={'Host': 'south'})"),
        ("requests.get(URL, headers={'Host': 'shop.invalid:8'})", "requests.get(URL)"),
        (
            "httpx.post(URL, json=1, headers={'Content-Type': 'application/json;odata=verbose'})",
            "httpx.post(URL, json=1)",
        ),
        (
            "httpx.post(URL, files={'f': ('n.png', b'a', 'image/gif')})",
            "httpx.post(URL, files={'f': ('n.png', b'a')})",
        ),
        ("requests.get(URL + '?a=1&a=2')", "requests.get(URL + '?a=2&a=1')"),
        ("requests.get(URL + '?a=')", "requests.get(URL)"),
        ("requests.get(URL, headers={'User-Agent': 'shop'})", "requests.get(URL)"),
        ("requests.get(URL, auth=('a', 'b'))", "requests.get(URL, auth=('a', 'c'))"),
        ("requests.post(URL, json={'n': 1})", "requests.post(URL, json={'n': '1'})"),
        ("requests.post(URL, json={'n': '1'})", "requests.post(URL, data={'n': '1'})"),
        ("requests.post(URL, json={})", "requests.post(URL)"),
        ("requests.post(URL, data=iter([b'a']))", "requests.post(URL, data=iter([b'b']))"),
        ("httpx.post(URL, files={'f': b'a'})", "httpx.post(URL, files={'f': b'b'})"),
        ("[httpx.get(URL), httpx.put(URL)][0]", "[httpx.put(URL), httpx.get(URL)][0]"),
        ("[httpx.put(URL)][0]", "[httpx.put(URL), httpx.put(URL)][0]"),
    ],
)
def test_a_changed_request_fails(folder, old, modern):
    result = run(folder, f"{old}.text", f"{modern}.text")
    assert (result.verdict, result.causes()) == ("diverged", ["request-changed"])


@pytest.mark.parametrize(
    ("old", "modern"),
    [
        ("requests.get(URL + '?a=1&b=2').text", "httpx.get(URL + '?b=2&a=1').text"),
        (
            "requests.post(URL, {'a': 'x y'}).text",
            "urllib.request.urlopen(URL, b'a=x%20y').read().decode()",
        ),
        (
            "requests.post(URL, files={'f': ('n.png', b'a'), 'g': b'b'}).text",
            "httpx.post(URL, files={'f': ('n.png', b'a'), 'g': ('g', b'b')}).text",
        ),
        *(
            (f"await post('requests', {url!r}, 1)", f"await post({client!r}, {url!r}, 1)")
            for url in ("https://SHOP.invalid:443/", "http://[2001:db8::1]:8080/")
            for client in ("urllib", "httpx", "aiohttp")
        ),
        (
            "requests.post(URL, io.BytesIO(b'a')).text",
            "await (await aiohttp.ClientSession().post(URL, data=io.BytesIO(b'a'))).text()",
        ),
    ],
)
def test_the_same_request_in_another_form(folder, old, modern):
    result = run(folder, old, modern)
    assert (result.verdict, result.modern.result) == ("same", "done")


def test_requests_at_once_may_come_in_any_order(folder):
    sides = (
        f"await asyncio.gather(*(post('httpx', URL, n) for n in {ns}))" for ns in ([1, 2], [2, 1])
    )
    result = run(folder, *sides, more=ANSWERED + "compare: {ignore: result}")
    assert (result.verdict, [item.kind for item in result.unseen]) == ("same", ["order"])


def test_a_request_keeps_its_place_among_the_steps(folder):
    folder.plugin("def f(self): return 'x'")
    lines = [
        "requests.post('http://shop.invalid')",
        "await kernel.invoke(plugin_name='P', function_name='f')",
    ]
    for side, order in (("old", lines), ("modern", lines[::-1])):
        folder.write(
            f"{side}.py", "import requests\nasync def run(kernel, _):\n    " + "\n    ".join(order)
        )
    flows = "flow: {old: 'old.py:run', modern: 'modern.py:run'}"
    (difference,) = folder.result(f"plugins: {{P: 'plugin.py:P'}}\n{flows}\n{ANSWERED}").differences
    assert (difference.cause, difference.path[:2]) == ("request-changed", [0, "after"])


def test_a_secret_is_compared_and_not_shown(folder):
    sending = "httpx.get(URL + '?api_key=hush-N', headers={'Authorization': 'Bearer hush-NN'}).text"
    result = run(folder, sending.replace("-N", "-1"), sending.replace("-N", "-2"))
    assert result.verdict == "diverged" and "hush" not in result.model_dump_json()


def test_noise_in_a_request_can_be_ignored(folder):
    sides = (f"httpx.post(URL, json={{'at': {n}, 'amount': 5}}).text" for n in (1, 2))
    assert run(folder, *sides, more=ANSWERED + "compare: {ignore: http.json.at}").verdict == "same"


def test_the_clients_follow_an_answers_redirect_and_keep_its_cookie(folder):
    answers = """network: replay
http:
  - {match: /pay, status: 302, headers: {Location: /thanks, Set-Cookie: theme=dark}, times: 1}
  - {match: GET .*/thanks, status: 201, json: {ok: true}}"""
    old = "(r := requests.Session().get(URL)).json(), r.status_code, r.url"
    modern = "await (r := await aiohttp.ClientSession().get(URL)).json(), r.status, str(r.url)"
    result = run(folder, old, modern, answers)
    assert (result.verdict, result.old.result) == (
        "same",
        "({'ok': True}, 201, 'https://shop.invalid/thanks')",
    )
    assert "cookie" in result.modern.steps[0].http[1].request["headers"]


def test_a_request_with_no_answer_is_unmet_and_the_printed_entry_answers_it(folder, service):
    sending = f"requests.post('{service.url}/refunds/1.5').status_code"
    result = run(folder, sending, more="network: replay\n")
    assert (result.verdict, service.seen) == ("unmet", [])
    entry = re.search(r"(?s)^http:.*", result.problems[0], re.MULTILINE)[0]
    assert run(folder, sending, more=f"network: replay\n{entry}").verdict == "same"


@pytest.mark.parametrize(
    "connect",
    ["socket.create_connection(('db.invalid', 5432))", "socket.gethostbyname('db.invalid')"],
)
def test_under_replay_another_machine_is_refused(folder, connect):
    result = run(folder, connect)
    assert (
        "refused a connection to db.invalid, since `network` is `replay`"
        in result.old.steps[0].error.message
    )
    assert (result.passed, result.unseen[0].kind) == (False, "socket")


def test_under_replay_loopback_is_refused_too(folder, service):
    port = service.url.rpartition(":")[2]
    result = run(folder, f"socket.create_connection(('127.0.0.1', {port}))")
    assert f"refused a connection to 127.0.0.1:{port}" in result.old.steps[0].error.message


def test_under_replay_a_plugin_may_connect_to_itself(folder):
    own = "(server := socket.create_server(('127.0.0.1', 0))).getsockname()"
    result = run(folder, f"socket.create_connection({own}).send(b'hi')")
    assert (result.verdict, result.modern.result, result.unseen) == ("same", "2", [])


@pytest.mark.parametrize(
    ("request_", "error"),
    [
        ("httpx.get(URL, headers={'X-Key': 'a\\n'})", "LocalProtocolError"),
        ("urllib.request.urlopen(URL + '/a b')", "InvalidURL"),
        ("urllib3.request('GET', URL, headers={'X-Key': 'a\\nb'})", "ValueError"),
        ("requests.get(URL, verify='missing.pem')", "OSError"),
        ("requests.get(URL, timeout=0)", "ValueError"),
    ],
)
def test_a_clients_own_checks_still_run(folder, request_, error):
    assert run(folder, request_).modern.steps[0].error.type == error


def test_a_proxy_is_not_asked_for_an_answer_that_the_case_has(folder):
    result = run(folder, "requests.get(URL, proxies={'https': 'http://proxy.invalid'}).text")
    assert (result.modern.result, result.unseen) == ("done", [])


def test_recording_sends_the_old_sides_request_alone_and_then_none(folder, service):
    run(
        folder,
        f"await post('httpx', '{service.url}/pay?api_key=hush-1', 5)",
        more="network: replay",
    )
    case = load_case(folder.path / "case.yaml")
    with closing(Gate(folder.pool, Options(record_http=True))) as gate:
        assert next(gate.check([(case, case.runs[0])])).verdict == "same"
        assert gate.sides.recordings[case.path].save()
    saved = (folder.path / "case.replies.json").read_text()
    assert "receipt" in saved and "hush" not in saved and "made-up-session" not in saved
    assert (folder.result().verdict, len(service.seen)) == ("same", 1)
