import pytest
from hypothesis import given
from hypothesis import strategies as st

from collector.scoring.extract import extract

PIECES = st.sampled_from(["<answer>", "</answer>", "\\boxed{", "{", "}", "\\", "\\}", "a", " ", "\n"])


@pytest.mark.parametrize(
    ("text", "answer", "source"),
    [
        ("<answer>\n 30 \n</answer>", "30", "tag"),
        ("<answer>7</answer> No: <answer>30</answer>", "30", "tag"),
        ("It goes in <answer> tags. <answer>30</answer>", "30", "tag"),
        ("<answer>30</answer> and so <answer>7", "30", "tag"),
        ("<answer>30</answer> ends with </answer>", "30", "tag"),
        ("<answer>30</answer> \\boxed{7}", "30", "tag"),
        ("<answer>1 2\n3 4</answer>", "1 2\n3 4", "tag"),
        ("<answer></answer> \\boxed{7}", "", "tag"),
        ("\\boxed{7}, or rather \\boxed{ 30 }", "30", "boxed"),
        ("\\boxed{\\frac{23}{131}}", "\\frac{23}{131}", "boxed"),
        ('\\boxed{{"a": {"b": 1}}} {', '{"a": {"b": 1}}', "boxed"),
        ("\\boxed{30} \\boxed{7", "30", "boxed"),
        ("\\boxed{ is opened, then \\boxed{30}", "30", "boxed"),
        ("\\boxed{\\boxed{30}}", "30", "boxed"),
        ("\\boxed{\\left\\{ x \\right.}", "\\left\\{ x \\right.", "boxed"),
        ("\\boxed{1 \\\\ 2 \\\\}", "1 \\\\ 2 \\\\", "boxed"),
        ("\\boxed{7} \\\\boxed{30}", "30", "boxed"),
        ("</answer> <answer> \\boxed{30}", "30", "boxed"),
        (" 30\n", "30", "text"),
        ("<answer>30", "<answer>30", "text"),
    ],
)
def test_the_last_closed_tag_then_the_last_balanced_box_then_the_text(text, answer, source):
    assert extract(text) == (answer, source)


@pytest.mark.parametrize("piece", ["<answer>", "</answer>", "\\boxed{", "\\boxed{{}", "\\"])
def test_a_flood_of_unclosed_marks_is_read(piece):
    """At this length, a quadratic search would not end."""
    text = piece * 300_000
    assert extract(text) == (text, "text")


@given(st.lists(PIECES).map("".join))
def test_whatever_comes_before_it_the_final_answer_is_found(noise):
    assert extract(noise)[0] in noise
    assert extract(noise + "<answer>30</answer>") == ("30", "tag")
    assert extract(noise.replace("</answer>", "") + "\\boxed{3{0}}") == ("3{0}", "boxed")
