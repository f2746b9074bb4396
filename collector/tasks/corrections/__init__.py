"""Where reasoning-gym's scorers are provably wrong, and what is done instead (docs/corrections.md).

A correction takes the place of `dataset.score_answer(answer, entry)` for one task, and gives the
library's score wherever that is right. Heavy libraries are imported only by the correction that uses them.
"""

from collections.abc import Callable
from typing import Any

from collector.jsonio import Json
from collector.tasks.corrections import algebra, games, literals, logic, numbers, state, text

CORRECTIONS: dict[str, Callable[[Any, str, Json], float]] = {
    "arc_agi": state.arc,
    "binary_matrix": literals.binary_matrix,
    "bitwise_arithmetic": numbers.bitwise_arithmetic,
    "calendar_arithmetic": numbers.calendar_arithmetic,
    "codeio": text.codeio,
    "coin_flip": numbers.coin_flip,
    "complex_arithmetic": numbers.complex_arithmetic,
    "countdown": games.countdown,
    "decimal_arithmetic": state.with_fresh_decimals,
    "figlet_font": text.figlet_font,
    "game_of_life": text.game_of_life,
    "game_of_life_halting": text.game_of_life_halting,
    "gsm_symbolic": numbers.gsm_symbolic,
    "intermediate_integration": algebra.integration,
    "knight_swap": state.knight_swap,
    "letter_jumble": text.letter_jumble,
    "n_queens": literals.n_queens,
    "number_format": numbers.number_format,
    "number_sorting": numbers.number_sorting,
    "polynomial_equations": algebra.polynomial_equations,
    "polynomial_multiplication": algebra.polynomial_multiplication,
    "pool_matrix": numbers.pool_matrix,
    "power_function": state.with_fresh_decimals,
    "propositional_logic": logic.propositional_logic,
    "puzzle24": games.puzzle24,
    "rearc": state.arc,
    "rubiks_cube": games.rubiks_cube,
    "rush_hour": games.rush_hour,
    "simple_integration": algebra.integration,
    "sokoban": state.sokoban,
    "spell_backward": text.spell_backward,
    "spiral_matrix": literals.spiral_matrix,
    "string_insertion": literals.string_insertion,
    "survo": games.survo,
    "time_intervals": numbers.time_intervals,
    "tsumego": games.tsumego,
    "word_ladder": state.word_ladder,
    "word_sorting": text.word_sorting,
}

# Tasks whose rows do not always hold a right answer under `answer`.
OWN_ANSWERS: dict[str, Callable[[Json], str | None]] = {
    "boxnet": lambda entry: None,
    "graph_color": games.own_colouring,
    "intermediate_integration": algebra.own_antiderivative,
    "polynomial_equations": algebra.own_roots,
    "propositional_logic": logic.own_conclusion,
    "rubiks_cube": games.own_turns,
    "rush_hour": lambda entry: None,
}

# These corrections raise on a damaged row by themselves, and their own answers are costly to score.
SELF_CHECKING = frozenset(
    {"intermediate_integration", "propositional_logic", "rubiks_cube", "simple_integration"}
)
