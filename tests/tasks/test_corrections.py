"""Each correction, on an answer that the library gets wrong and on neighbours that must keep their score."""

import decimal
import json
import re
from pathlib import Path

import pytest

from collector.tasks.corrections import CORRECTIONS, OWN_ANSWERS
from collector.tasks.verify import own_answer, verify
from tests.support import ROOT
from tests.tasks.entries import dataset, right_answer, row


def entry(task, answer=None, config=None, /, **metadata):
    return {"answer": answer, "metadata": {"source_dataset": task, **metadata}, "task_config": config}


def integral(integrand, answer="x"):
    return entry("intermediate_integration", answer, integrand=integrand, variable="x")


def logic(*premises):
    return entry("propositional_logic", premises=list(premises), variables=list("PQR"), example_answer="P")


def go(answer, *lines):
    return entry("tsumego", answer, board=[list(line) for line in lines])


SURVO = {"puzzle": [[0, 0, 5], [0, 0, 5], [5, 5, 10]], "candidate_numbers": [1, 4, 4, 1]}
# A row, then answers with their scores.
CASES = [
    (entry("binary_matrix", "0 1\n1 2"), {"[[0, 1], [1, 2]]": 0.1, "[[0, 1], [1, 1 + 1]]": 0, "7": 0}),
    (entry("n_queens", "Q _", valid_answers=["Q _", "_ Q"]), {"_ Q": 1, "[['_', 'Q']]": 0.5, "[[1]]": 0}),
    (entry("spiral_matrix", "1 2"), {" 1 2 ": 1, "[1, 2]": 0.1, "1, 2": 0.1, "range(1, 3)": 0}),
    (entry("string_insertion", "AB"), {"['A', 'B']": 0.1, "'AB'": 0.1, "oracle_answer": 0}),
    (
        entry("countdown", "2*3 + 4", numbers=[2, 3, 4], target=10),
        {"4 + (3*2)": 1, "2*(4 + 3)": 0.05, "10": 0.05, "10 # 2 3 4": 0.05, "2*3 + 4 = 10": 0.01}
        | {"4/(3 - 3)": 0.01, "2**3 + 4": 0.01, "max(2*3 + 4)": 0.01},
    ),
    (entry("countdown", "5*4/2", numbers=[2, 5, 4], target=10), {"2.5*4": 0.05}),
    (entry("countdown", "1000*999 + 1", numbers=[1000, 999, 1], target=999001), {"1000*999 - 1": 0.05}),
    (
        entry("puzzle24", "8/(3 - 8/3)", numbers=[3, 3, 8, 8]),
        {"8/(3-(8/3))": 1, "1*2*3*4": 0.01, "8*3": 0.01, "8*3 + 3/8": 0.01},
    ),
    (entry("puzzle24", "6+6+6+6", {"operators": ["+", "-"]}, numbers=[6] * 4), {"6*6-6-6": 0.01}),
    (
        integral("x**2"),
        {"x**3/3": 1, "Rational(1, 3)*x**3 + K": 1, "0.3333333333333333*x**3": 1, "0.333*x**3": 0}
        | {"Integral(x**2, x)": 0, "integrate(x**2)": 0, "x**3/3 + C*x": 0, "x**3/3 + (A - B)*x": 0}
        | {"abs(x)**3/3": 0, "x^3/3": 0, "x**3/3 + x/10**20": 0, "nan": 0, "1/0": 0, "x*log(0)": 0}
        | {"exp(exp(exp(99)))": 0, "9**9**9**9": 0, "x.__class__": 0, "sin(x, x)": 0},
    ),
    (integral("-12*sqrt(4*x - 7)"), {"-2*(4*x - 7)**1.5": 1, "-2*sqrt((4*x - 7)**3) + C": 1, "0": 0}),
    (integral("1/x"), {"ln(Abs(x)) + C": 1, "log(x)": 1, "log(2*x)/2": 0}),
    (integral("exp(2*x)"), {"E**(2*x)/2": 1, "e**(2*x)/2": 0}),
    (integral("asin(3*x)"), {"x*asin(3*x) + sqrt(1 - 9*x**2)/3": 1, "x*asin(3*x)": 0}),
    (
        entry("polynomial_multiplication", "x**2 - 1"),
        {"-1 + x**2": 1, "x*x + x - x - 1": 1, "(x - 1)*(x + 1)": 0, "expand((x - 1)*(x + 1))": 0}
        | {"(9*x)**99999999": 0, "((9**9999)**9999)**9999": 0, "x**2 - 1 + 1/0": 0},
    ),
    (entry("polynomial_equations", "1.0, 2.0"), {"2, 1": 1, "1, 2, 1/2": 0.5, "1": 0.5, "nan, nan": 0}),
    (entry("polynomial_equations", ""), {'""': 1, "": 1, "I do not know": 0}),
    (entry("ab", ""), {"": 1, "A#": 0}),
    (entry("ab", "A#"), {"": 0}),
    (entry("string_manipulation", ""), {"": 1, "a": 0}),
    (entry("complex_arithmetic", "1 + 2i", result=[1, 2]), {"(1+2j)": 1, "NaN": 0, "1 + n a n i": 0}),
    (entry("number_sorting", "['1.0', '2.5']"), {"[1, 2.5]": 1, "[1, 2]": 0, "[NaN, NaN]": 0, "{}": 0}),
    (
        entry("gsm_symbolic", "2744"),
        {"2,744": 1, "$2,744.00": 1, "2{,}744 cars": 1, "- 2744": 1, "It is 2744.": 1, "none": 0}
        | dict.fromkeys(["-2744", "−2,744", "-$2744", ".2744", "2744/3", "2744,000", "2744.5kg"], 0.01),
    ),
    (entry("coin_flip", "0.3125"), {"5/16": 1, "0.312": 1, "0": 0, "0.3": 0, "0.325": 0.6}),
    (entry("coin_flip", "0.5"), {"0.50": 1, "0.59": 0}),
    (entry("coin_flip", "3.0517578125e-05"), {"0.00003": 1, "1/32768": 1, "0": 0, "3": 0, "0.0001": 0}),
    (entry("calendar_arithmetic", "-1", task="recurring_event_day"), {"-1": 1, "29": 0}),
    (entry("number_format", "5.004", solution=5.004, candidates=[5.001, 5.004]), {"5.00400": 1, "5.001": 0}),
    (entry("pool_matrix", "6.25 0.33"), {"6.250 0.333": 1, "6.3 0.33": 0.1}),
    (entry("time_intervals", "00:04:38.500", task_type="time_ms"), {"0:04:38.5": 1, "-00:04:38.500": 0}),
    (entry("game_of_life_halting", "False"), {"false.": 1, "True": 0, "I don't know": 0}),
    (entry("game_of_life", "[[0,1]]"), {"[[0, 1]]": 1, "[[0,0]]": 0.5, "[[0,1],[1,1]]": 0.5}),
    (entry("spell_backward", "noitaplap"), {"NOITAPLAP": 1, "noitaplapz": 0.8, "noi": 1 / 3}),
    (entry("letter_jumble", "a b c d e f"), {"a  b c d e f": 1, "a b c d e f g h": 0.75, "a b c": 0.5}),
    (entry("word_sorting", "a, b", sorted_words=["a", "b"]), {"a,b,": 1, "a, b, c, d": 0.5, "b, a": 0.2}),
    (entry("figlet_font", "STENOGRAPHER"), {"stenographer": 1, "STENOGRAPHIC": 0.9, "STE": 0.3}),
    (entry("codeio", "[1, 2]"), {"[1,2]": 1, "[2, 1]": 0}),
    (entry("codeio", "[false, 2]"), {"[false,2.0]": 1, "[0, 2]": 0}),
    (entry("codeio", '{"a": true}'), {'{"a":true}': 1, '{"a": 1}': 0.99}),
    (entry("codeio", '{"a": 1}'), {'{"a":' + " " * 20_000 + "1.0}": 1, '{"a": "1"}': 0.99}),
    (
        entry("survo", "1 4 5\n4 1 5\n5 5 10", **SURVO),
        {"4 1 5\n1 4 5\n5 5 10": 1, "2 3 5\n3 2 5\n5 5 10": 0, "1 1 5\n4 4 5\n5 5 10": 0, "1 4 5": 0}
        | {"1 1 2\n4 4 8\n5 5 10": 0},
    ),
    (go("B4", "O..O", "X..X", "....", "...."), {"C4": 1, "A1": 0.05, "Z99": 0.05}),
    (go("C4", "OO..", "XX..", "...X", "...O"), {"C1": 0.05}),
    (
        entry("rubiks_cube", cube_size=4, scramble_moves="2R U U"),
        {"U U 2R'": 1, "U2' 2R3": 1, "U6 2R'": 1, "U U": 0.01, "U U R'": 0.01, "U U 9R'": 0.01, "Q": 0.01},
    ),
    (
        entry("rush_hour", board_config="oooooo" + "oooBoo" + "AAoBoo" + "oooooo" * 3),
        {"B-1 A+4": 1, "B+2 A+6": 1, "A+4": 0.01, "A+4 B-1 A+4": 0.01, "B-5 A+4": 0.01, "Z+1 B-1 A+4": 0.01},
    ),
    (
        logic("P", "(P → Q)", "(R ∧ P)"),
        {"P ∧ Q": 1, "Q ∨ R": 1, "Q": 0.25, "¬Q": 0.05, "Q ∨ maybe": 0.05, "Q ∨ R.": 1}
        | dict.fromkeys(["P ∨ ¬P", "Q → Q", "P", "P → Q", "¬¬(P → Q)", "P ∧ R", "(P → Q) ∧ (R ∨ ¬R)"], 0)
        | dict.fromkeys(
            ["P ∧ (P → Q) ∧ (R ∧ P)", "R ∧ P ∧ (P → Q)", " ∨ ".join("Pabcdefghijklmnopqrstuvwxyz")], 0
        ),
    ),
    (entry("word_ladder", "CAT,COT", start_word="CAT", end_word="COT"), {"cat, cot": 1, "CAT,CZT,COT": 0.5}),
    (entry("rearc", "1 2", output=[[1, 2]]), {"1  2": 1, "2 1": 0.05}),
    (entry("arc_agi", "1,2", {"board_format_opts": {"col_delimiter": ","}}, output=[[1, 2]]), {"1, 2": 1}),
]


@pytest.mark.parametrize(
    ("given", "scores"), CASES, ids=[case[0]["metadata"]["source_dataset"] for case in CASES]
)
def test_answers_get_the_score_they_deserve(given, scores):
    found = {answer: verify(answer, given) for answer in scores}
    assert found == pytest.approx(scores)
    assert [score == 1 for score in found.values()] == [score == 1 for score in scores.values()]


@pytest.mark.parametrize(
    "task",
    [
        *("binary_matrix", "n_queens", "spiral_matrix", "string_insertion", "countdown", "puzzle24"),
        *("simple_integration", "intermediate_integration", "polynomial_multiplication"),
    ],
)
def test_an_answer_is_never_executed(task):
    code = "open('marker','w').close()"
    for answer in (code, f"[{code}]", f"sin({code!r})", f'Rational("{code}", 1)', f"f'{{{code}}}'", "exit()"):
        assert verify(answer, row(task)) <= 0.01
    assert not Path("marker").exists()


@pytest.mark.parametrize(
    "given",
    [
        entry("bitwise_arithmetic", "0x1", problem="open('marker','w').close()"),
        entry("number_sorting", "open('marker','w').close()", direction="ascending"),
        entry("polynomial_multiplication", "open('marker','w').close()"),
        integral("open('marker','w').close()"),
    ],
)
def test_a_row_is_never_executed(given):
    with pytest.raises(ValueError):
        verify("[1]", given)
    assert not Path("marker").exists()


@pytest.mark.parametrize(
    ("task", "answer"),
    [
        ("coin_flip", "1e999999999"),
        ("rush_hour", "A+99999999999"),
        ("rubiks_cube", "R99999999"),
        ("propositional_logic", "¬" * 5000 + "P"),
        ("codeio", json.dumps({"a": list(range(20_000))})),
    ],
    ids=lambda value: value[:20],
)
def test_answers_that_would_hang_the_library_are_refused_at_once(task, answer):
    with pytest.raises(ValueError, match=r"too |longer"):
        verify(answer, row(task))


def test_a_sum_of_a_thousand_terms_can_be_read():
    terms = range(1, 1001)
    integrand = " + ".join(f"{power}*x**{power - 1}" for power in terms)
    assert verify(" + ".join(f"x**{power}" for power in terms), integral(integrand)) == 1


def test_an_unevaluated_integral_is_not_the_rows_own_answer():
    given = integral("2*x*cos(3*x)", "2*Integral(x*cos(3*x), x) + C")
    assert (verify(given["answer"], given), verify(own_answer(given), given)) == (0, 1)


def test_an_example_conclusion_that_repeats_a_premise_is_replaced():
    given = logic("P", "(Q → R)")
    assert (verify("P", given), verify(own_answer(given), given)) == (0, 1)


def test_premises_that_say_nothing_have_no_passing_answer_and_are_no_error():
    given = row("propositional_logic", 117)
    assert verify(own_answer(given), given) == 0.05


def test_decimal_precision_left_by_another_task_changes_no_score():
    with decimal.localcontext(prec=2):
        assert verify("1.23e+4", entry("power_function", "12345.6")) == 1
        assert verify("1.00104", entry("decimal_arithmetic", "1.000")) == 0


def test_an_echo_of_the_question_does_not_pass():
    echoed = entry("gsm_symbolic", "3") | {"question": "Ann has 3 cats and gives none away. How many now?"}
    assert dataset("gsm_symbolic").score_answer(echoed["question"], echoed) == 1
    assert verify(echoed["question"], echoed) == 0


def test_a_right_sokoban_answer_passes_and_a_short_one_does_not():
    given = row("sokoban")
    assert (verify(right_answer(given), given), verify(right_answer(given)[:-1], given)) == (1, 0)


def test_every_correction_is_documented():
    documented = set(re.findall(r"`(\w+)`", (ROOT / "docs" / "corrections.md").read_text(encoding="utf-8")))
    assert {*CORRECTIONS, *OWN_ANSWERS} - documented == set()
