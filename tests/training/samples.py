"""Small runs with chosen outcomes, and a tokenizer that needs no library."""

from pathlib import Path

from collector.records import Prompt, Reply, Rollout, Verdict
from collector.settings import Settings
from collector.settings.export import ExportSettings
from collector.store.manifest import Manifest
from collector.training.export import write_export
from tests.support import read_jsonl, write_jsonl

VERDICTS = {
    "P": Verdict("scored", 1.0, 1.0),
    "F": Verdict("scored", 0.01, 0.01),
    "T": Verdict("truncated", 0.0, 0.0),
    "?": Verdict("score_error", None, None, error="the verifier broke"),
}


def prompt_row(index):
    question = f"Find the greatest common divisor of {index + 2} and {2 * index + 4}."
    messages = [{"role": "system", "content": "Use <answer> tags."}, {"role": "user", "content": question}]
    return {
        "responses_create_params": {"input": messages},
        "question": question,
        "answer": str(index + 2),
        "metadata": {"source_dataset": "gcd", "numbers": [index + 2, 2 * index + 4]},
    }


def rollout(index, repeat, mark):
    content = "" if mark == "T" else f"<answer>{index + 2 if mark == 'P' else 'no'}</answer>"
    reply = Reply(content, f"thought {index}.{repeat}", "length" if mark == "T" else "stop", 20, 100 + repeat)
    return Rollout(Prompt(index, prompt_row(index)), repeat, reply, VERDICTS[mark], "gcd", 0.5, 1)


def rollouts(*prompts):
    """One string a prompt, one mark a repeat: P passed, F failed, T truncated, ? not judged."""
    return [rollout(index, *pair) for index, marks in enumerate(prompts) for pair in enumerate(marks)]


def with_worked_example(items):
    example = [
        {"role": "user", "content": "And 9, 6?"},
        {"role": "assistant", "content": "<answer>3</answer>"},
    ]
    for item in items:
        item.prompt.row["responses_create_params"]["input"][1:1] = example
    return items


def write_run(items, path="run.jsonl", **settings):
    Manifest(settings=Settings(**settings).public()).save(Path(path))
    return write_jsonl(path, [item.to_row() for item in items])


def export(path, form, output="out.jsonl", **flags):
    """The summary and the rows."""
    settings = ExportSettings.parse({"format": form, "output": output, "overwrite": True} | flags)
    summary = write_export(Path(path), settings)
    if output.endswith(".parquet"):
        import pyarrow.parquet

        return summary, pyarrow.parquet.read_table(output).to_pylist()
    return summary, read_jsonl(output)


class Tokenizer:
    """A token is a character, and every prompt ends in `tail`."""

    name_or_path, eos_token_id = "tiny", 0

    def __init__(self, tail="", chat_template="", special=()):
        self.tail, self.chat_template, self.special = tail, chat_template or tail or "plain", special

    def apply_chat_template(self, messages, tokenize, add_generation_prompt=False, enable_thinking=True):
        tail = self.tail if add_generation_prompt and enable_thinking else ""
        return "".join(f"[{message['role']}]{message['content']}" for message in messages) + "[reply]" + tail

    def encode(self, text, add_special_tokens=True):
        return [ord(character) for character in text]

    def decode(self, ids, skip_special_tokens):
        text = "".join(map(chr, ids))
        return "" if text in self.special else text
