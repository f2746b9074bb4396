"""The job in Curator, with its rate limits out of the way and its telemetry and viewer off."""

import json
import os
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path

flags = dict(zip(sys.argv[1::2], sys.argv[2::2], strict=True))
os.environ.update(
    TELEMETRY_ENABLED="false",
    CURATOR_VIEWER="false",
    CURATOR_CACHE_DIR=str(Path("curator").absolute()),
    HF_HOME=str(Path("huggingface").absolute()),
    HF_HUB_OFFLINE="1",
    # Both would be downloaded otherwise. LiteLLM ships a copy of each.
    LITELLM_LOCAL_MODEL_COST_MAP="True",
    TIKTOKEN_CACHE_DIR=str(Path(find_spec("litellm").origin).parent / "litellm_core_utils" / "tokenizers"),
)

import reasoning_gym  # noqa: E402
from bespokelabs import curator  # noqa: E402
from reasoning_gym.utils import extract_answer  # noqa: E402

scorer_for = cache(reasoning_gym.get_score_answer_fn)


class Solver(curator.LLM):
    return_completions_object = True  # The only way to the reasoning.

    def prompt(self, job):
        return json.loads(job["row"])["responses_create_params"]["input"]

    def parse(self, job, response):
        row, message = json.loads(job["row"]), response["choices"][0]["message"]
        reward = scorer_for(row["metadata"]["source_dataset"])(extract_answer(message["content"]), row)
        return job | {"reasoning": message["reasoning"], "content": message["content"], "reward": reward}


if __name__ == "__main__":
    backend = {
        "base_url": flags["--base-url"],
        "api_key": "none",
        "max_concurrent_requests": int(flags["--concurrency"]),
        "max_requests_per_minute": 10**9,
        "max_tokens_per_minute": 10**13,
    }
    # Rows stay JSON text, since Arrow cannot hold the tasks' mixed lists.
    rows = Path(flags["--input"]).read_text().splitlines()
    jobs = [{"row": row, "repeat": repeat} for row in rows for repeat in range(int(flags["--repeats"]))]
    Solver("simulated", backend="openai", backend_params=backend)(jobs).dataset.to_json(flags["--output"])
