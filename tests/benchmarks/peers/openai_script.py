"""What people write by hand: AsyncOpenAI on its fastest transport, reasoning-gym's scores, JSON Lines out.

It streams its input and serves it first in, first out. Each server gets a fixed number of requests.
"""

import argparse
import asyncio
import json
from functools import cache

import reasoning_gym
from openai import AsyncOpenAI, DefaultAioHttpClient
from reasoning_gym.utils import extract_answer

scorer_for = cache(reasoning_gym.get_score_answer_fn)


def score(content, row):
    try:
        return scorer_for(row["metadata"]["source_dataset"])(extract_answer(content or ""), row)
    except Exception:
        return 0.0


def jobs(path, repeats):
    with open(path) as file:
        for index, line in enumerate(file):
            row = json.loads(line)
            yield from ((index, repeat, row) for repeat in range(repeats))


async def work(client, queue, output, flags):
    options = {"logprobs": True, "extra_body": {"return_token_ids": True}} if flags.logprobs else {}
    for index, repeat, row in queue:
        reply = await client.chat.completions.create(
            model="simulated",
            messages=row["responses_create_params"]["input"],
            seed=index * flags.repeats + repeat,
            **options,
        )
        choice = reply.choices[0]
        rollout = row | {
            "index": index,
            "repeat": repeat,
            "reasoning": choice.message.reasoning,
            "content": choice.message.content,
            "finish_reason": choice.finish_reason,
            "tokens": reply.usage.completion_tokens,
            "reward": score(choice.message.content, row),
        }
        if flags.logprobs:
            rollout["prompt_token_ids"], rollout["token_ids"] = reply.prompt_token_ids, choice.token_ids
            rollout["logprobs"] = [token.logprob for token in choice.logprobs.content]
        output.write(json.dumps(rollout) + "\n")


async def serve_with(url, concurrency, *job):
    async with AsyncOpenAI(base_url=url, api_key="none", http_client=DefaultAioHttpClient()) as client:
        await asyncio.gather(*(work(client, *job) for _ in range(concurrency)))


async def main(flags):
    # A client holds 1,000 connections at most, so more requests take more clients.
    shares = [
        (url, min(1000, total - start))
        for url, total in zip(flags.base_url, flags.concurrency, strict=True)
        for start in range(0, total, 1000)
    ]
    queue = jobs(flags.input, flags.repeats)
    with open(flags.output, "w") as output:
        await asyncio.gather(*(serve_with(*share, queue, output, flags) for share in shares))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--input", required=True)
    parser.add_argument("--output", required=True)
    parser.add_argument("--base-url", action="append", required=True)
    parser.add_argument("--concurrency", action="append", type=int, required=True)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--logprobs", action="store_true")
    asyncio.run(main(parser.parse_args()))
