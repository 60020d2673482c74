"""Time passes for a program, and the two sides still agree."""

import textwrap

import pytest
from labels import LABELS

HEAD = "import asyncio, datetime, logging, sys, threading, time, labels\n"
CALL = 'asyncio.run(labels.explicit("a"))\n'


@pytest.fixture
def printed(folder):
    def by(source):
        folder.write("main.py", HEAD + CALL + textwrap.dedent(source))
        case = "program: main.py\nclock: 2024-05-01T12:00:00\nenv: {TZ: UTC}\ntimeout: 10"
        result = folder.result(case)
        assert (result.verdict, result.differences) == ("same", [])
        return result.modern.result.split()

    folder.write("labels.py", LABELS)
    return by


def test_it_starts_at_the_clock_and_each_reading_is_later(printed):
    first, second = printed("for _ in 1, 2: print(datetime.datetime.now().isoformat())")
    assert first == "2024-05-01T12:00:00" < second < "2024-05-01T12:00:01"


@pytest.mark.parametrize("read", ["time.time", "time.monotonic", "time.perf_counter"])
@pytest.mark.parametrize("sleep", ["time.sleep(0.2)", "asyncio.run(nap())"])
def test_a_sleep_takes_its_time_and_no_more(printed, read, sleep):
    source = f"""
        async def nap():
            await asyncio.sleep(0.2)
        start = {read}()
        {sleep}
        print({read}() - start)
    """
    assert 0.2 <= float(*printed(source)) < 0.21


@pytest.mark.parametrize("wait", ["pass", "time.sleep(0.01)", "threading.Event().wait(0.01)"])
def test_a_deadline_loop_ends(printed, wait):
    source = f"""
        end, turns = time.time() + 0.5, 0
        while time.time() < end:
            turns += 1
            {wait}
        print(turns)
    """
    assert 10 < int(*printed(source)) < 200


def test_a_library_that_reads_for_the_program_sees_the_same_time(printed):
    source = """
        logging.basicConfig(stream=sys.stdout, format="%(asctime)s")
        time.sleep(0.25)
        logging.error("")
    """
    assert printed(source) == ["2024-05-01", "12:00:00,250"]
