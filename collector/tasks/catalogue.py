"""The names and categories of reasoning-gym's tasks, without the second it takes to import it."""

from collections.abc import Collection

from collector.errors import SettingsError, did_you_mean

# The library's `default` system prompt.
DEFAULT_SYSTEM_PROMPT = (
    "Given a problem, your task is to answer the question by thinking step-by-step in a clear and specific "
    "manner.\nOnce you have thought about the reasoning process, provide the answer in the following "
    "format:\n<answer>answer here</answer>\nDo not explain your reasoning inside the answer tags, provide "
    "only the final answer. When an example is provided, you should strictly follow the format of the "
    "output/answer in that example.\n"
)

_TASKS = {
    "algebra": """
        complex_arithmetic intermediate_integration polynomial_equations polynomial_multiplication
        simple_equations simple_integration""",
    "algorithmic": """
        ab base_conversion binary_alternation binary_matrix caesar_cipher count_primes cryptarithm
        game_of_life game_of_life_halting graph_color group_anagrams isomorphic_strings jugs
        letter_counting letter_jumble manipulate_matrix number_filtering number_sorting
        palindrome_generation palindrome_partitioning pool_matrix ransom_note rotate_matrix
        rotten_oranges sentence_reordering spell_backward spiral_matrix string_insertion
        string_manipulation string_splitting string_synthesis word_ladder word_sequence_reversal
        word_sorting""",
    "arc": """
        arc_1d arc_agi rearc""",
    "arithmetic": """
        basic_arithmetic bitwise_arithmetic calendar_arithmetic chain_sum count_bits decimal_arithmetic
        decimal_chain_sum dice fraction_simplification gcd gsm_symbolic lcm leg_counting number_format
        power_function prime_factorization products time_intervals""",
    "code": """
        bf codeio""",
    "cognition": """
        color_cube_rotation figlet_font modulo_grid needle_haystack number_sequence rectangle_count
        rubiks_cube""",
    "games": """
        boxnet countdown emoji_mystery futoshiki kakurasu knight_swap mahjong_puzzle maze mini_sudoku
        n_queens puzzle24 rush_hour sokoban sudoku survo tower_of_hanoi tsumego""",
    "geometry": """
        advanced_geometry simple_geometry""",
    "graphs": """
        course_schedule family_relationships largest_island path_star quantum_lock shortest_path""",
    "induction": """
        acre list_functions""",
    "logic": """
        aiw circuit_logic knights_knaves propositional_logic self_reference syllogism zebra_puzzles""",
    "probability": """
        coin_flip""",
}
CATEGORY_OF = {task: category for category, tasks in _TASKS.items() for task in tasks.split()}
TASKS_IN = {category: tasks.split() for category, tasks in _TASKS.items()}


def resolve_task(name: str) -> str:
    """The registered name of a task, typed in any letter case, singular or plural."""
    if task := _match(name, CATEGORY_OF):
        return task
    if category := _match(name, TASKS_IN):
        raise SettingsError(f"'{name}' is a category, not a task. Use --category {category}.")
    hint = did_you_mean(_plain(name), CATEGORY_OF)
    raise SettingsError(f"Unknown task '{name}'.{hint} `collector tasks` lists them all.")


def resolve_category(name: str) -> str:
    """The name of a category, typed as freely as a task's."""
    if category := _match(name, TASKS_IN):
        return category
    hint = did_you_mean(_plain(name), TASKS_IN)
    raise SettingsError(f"Unknown category '{name}'.{hint} The categories are {', '.join(TASKS_IN)}.")


def _plain(name: str) -> str:
    return name.strip().lower().replace("-", "_").replace(" ", "_")


def _match(name: str, known: Collection[str]) -> str | None:
    plain = _plain(name)
    forms = (plain, plain.removesuffix("s"), plain.removesuffix("es"), plain + "s")
    irregular = (plain.replace("matrices", "matrix"), plain.removesuffix("ies") + "y")
    return next((form for form in forms + irregular if form in known), None)
