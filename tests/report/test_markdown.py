"""The Markdown summary, read back by markdown-it."""

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from plandiff.compare.result import Report
from plandiff.report import wording
from plandiff.report.formats import markdown_report
from plandiff.report.view import RunView

PIECES = [*"`|\\\n\r *_<>[]()#@~x", "```", "\n```\n", "<b>", "&amp;", "\x00", "\ud800", "\u2028"]


def render(report):
    return "".join(markdown_report.render(report))


def tokens(report):
    blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(render(report))
    return [token for block in blocks for token in block.children or [block]]


def outside_code(report):
    return [
        (t.type, "" if t.type in ("code_inline", "fence") else t.content) for t in tokens(report)
    ]


def test_users_text_stands_only_in_code(hostile_report):
    found = tokens(hostile_report)
    assert not {t.type for t in found} & {"html_block", "html_inline", "link_open", "image"}
    prose = "".join(t.content for t in found if t.type == "text")
    assert not any(sign in prose for sign in ("@", "#", "example.com", "script", "|"))
    spans = [t.content for t in found if t.type == "code_inline"]
    assert all(RunView(run).title in spans for run in hostile_report.runs[1:])
    assert "plandiff failed" in prose and wording.format_run_totals(hostile_report) in prose
    assert any("+ modern not run" in t.content for t in found if t.type == "fence")


@given(text=st.lists(st.sampled_from(PIECES), min_size=1).map("".join))
def test_no_text_changes_the_structure(hostile_report, text):
    def report_with(text):
        run = hostile_report.runs[2]
        difference = run.differences[0].model_copy(update={"cause": text, "old": text})
        changes = {"case": text, "name": text, "problems": [text], "differences": [difference]}
        return Report(runs=[run.model_copy(update=changes)], notes=[text])

    assert outside_code(report_with(text)) == outside_code(report_with("plain"))


def test_a_large_suite_fits_a_comment_with_its_errors_first(hostile_report):
    runs = hostile_report.runs[1:5] * 500 + hostile_report.runs[5:]
    text = render(Report(runs=runs, notes=["😀" * 5000] * 100))
    assert len(text.encode()) <= markdown_report.MAX_BYTES
    shown = sum(text.count(f"### {verdict}: ") for verdict in ("Error", "Diverged", "Unmet"))
    assert f"\n{len(runs) - shown:,} more runs did not fit" in text
    assert text.index("### Error: ") < text.index("### Diverged: ")


def test_a_missing_shard_fails_a_summary_of_passes(hostile_report):
    passes = hostile_report.runs[:1]
    assert render(Report(runs=passes)).startswith("## plandiff passed")
    text = render(Report(runs=passes, missing_shards=[2, 3]))
    assert text.startswith("## plandiff failed") and "lacks shards 2, 3" in text


def test_model_settings_are_listed_once(settings_report):
    assert render(settings_report).count("top_p") == 1
