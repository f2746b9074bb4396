"""Rollouts made to order, files of them, and a reader for wandb's run files."""

import json
import struct
from pathlib import Path

from collector.records import Prompt, Reply, Rollout, Verdict
from collector.settings import Settings
from collector.store.manifest import Manifest
from tests.support import write_jsonl


def rollout(index=0, repeat=0, score=1.0, *, task="chain_sum", tokens=100, answer=None, **more):
    """`score` may also be None or an outcome. `more` sets the question, the level or fields of the reply."""
    question = more.pop("question", f"Question {index}?")
    row = {
        "responses_create_params": {"input": [{"role": "user", "content": question}]},
        "question": question,
        "answer": "right",
        "level": more.pop("level", None),
    }
    answer = answer or ("right" if score == 1 else "wrong")
    if isinstance(score, str):
        verdict = Verdict(score, 0.0, 0.0)
    else:
        verdict = Verdict("score_error" if score is None else "scored", score, score, answer, "tag")
    fields = {"content": f"<answer>{answer}</answer>", "reasoning": "Hmm.", "id": f"{index}-{repeat}"}
    finish = "length" if score == "truncated" else "stop"
    reply = Reply(**fields | more, finish_reason=finish, input_tokens=10, output_tokens=tokens)
    return Rollout(Prompt(index, row), repeat, reply, verdict, task, 0.5, 1)


def grid(scores, **options):
    """One prompt for each list of scores."""
    return [rollout(i, r, score, **options) for i, row in enumerate(scores) for r, score in enumerate(row)]


def save(name, rollouts, planned=None, **settings):
    """Write a rollout file, with a manifest if any settings are given."""
    path = write_jsonl(name, [each.to_row() for each in rollouts])
    if settings:
        Manifest(settings=Settings(**settings).public(), planned=planned).save(path)
    return path


class WandbRun:
    """What the real client wrote: records in 32 KiB blocks, each fragment behind a 7-byte header."""

    def __init__(self, folder):
        from wandb.proto.wandb_internal_pb2 import Record

        self.folder = Path(folder)
        data = next(self.folder.glob("*.wandb")).read_bytes()
        records, place, pending = [], 7, b""
        while place + 7 <= len(data):
            if (left := -place % 32768) and left < 7:
                place += left
                continue
            _, length, part = struct.unpack_from("<IHB", data, place)
            pending += data[place + 7 : place + 7 + length]
            place += 7 + length
            if part in (1, 4):
                records.append(Record.FromString(pending))
                pending = b""
        self.records = records
        self.run = self.of("run")[0]
        self.history = [_values(record.item) for record in self.of("history")]
        self.summary = {k: v for record in self.of("summary") for k, v in _values(record.update).items()}

    def of(self, kind):
        return [getattr(record, kind) for record in self.records if record.HasField(kind)]

    @classmethod
    def all(cls):
        return [cls(folder) for folder in sorted(Path("wandb").glob("offline-run-*"))]


def _values(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}
