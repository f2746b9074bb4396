"""Call a verify server as NeMo Gym's agent does, and check both directions with NeMo Gym's own models.

Run as `python nemo_gym_client.py UNPACKED_WHEEL ADDRESS`, with request bodies as a JSON list on stdin.
Only the models are wanted, so the frameworks that their modules import, Ray among them, are stand-ins.
"""

import importlib.machinery
import json
import sys
import urllib.request
from unittest.mock import MagicMock

FRAMEWORKS = {"ray", "fastapi", "starlette", "uvicorn", "hydra", "omegaconf", "yappi", "gprof2dot", "pydot"}
FRAMEWORKS |= {"reasoning_gym", "wandb", "mlflow", "pandas", "scipy", "devtools"}


class Permissive(type):
    def __getattr__(cls, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return MagicMock()


class StandIns:
    def find_spec(self, name, *_):
        if name.partition(".")[0] in FRAMEWORKS:
            return importlib.machinery.ModuleSpec(name, self, is_package=True)
        return None

    def create_module(self, spec):
        return None

    def exec_module(self, module):
        def anything(name):
            if name.startswith("__"):
                raise AttributeError(name)
            return (
                Permissive(name, (), {"__init__": lambda *_, **__: None})
                if name[0].isupper()
                else MagicMock()
            )

        module.__getattr__ = anything


def main(source, address):
    sys.path.insert(0, source)
    sys.meta_path.insert(0, StandIns())
    from nemo_gym import base_resources_server as base
    from resources_servers.reasoning_gym.app import ReasoningGymVerifyRequest, ReasoningGymVerifyResponse

    def post(path, request):
        sent = urllib.request.Request(address + path, request.model_dump_json().encode())
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(sent, timeout=60).read()

    for body in json.load(sys.stdin):
        request = ReasoningGymVerifyRequest.model_validate(body)
        base.BaseSeedSessionResponse.model_validate_json(post("/seed_session", request))
        response = ReasoningGymVerifyResponse.model_validate_json(post("/verify", request))
        assert response.response == request.response
        assert response.responses_create_params == request.responses_create_params
        print(response.model_dump_json(include={"reward", "task_name", "extracted_answer", "mask_sample"}))

    session = {"resources_session_id": "s1", "episode_id": {"rollout_id": "r1"}}
    seed = base.ResourcesSeedSessionRequest(**session, task_id={"taskset": "t", "task_id": "0"}, task_data={})
    seeded = base.ResourcesSeedSessionResponse.model_validate_json(post("/seed_session", seed))
    close = base.ResourcesCloseSessionRequest(**session)
    closed = base.ResourcesCloseSessionResponse.model_validate_json(post("/close_session", close))
    assert seeded.resources_session_id == closed.resources_session_id == "s1"


if __name__ == "__main__":
    main(*sys.argv[1:])
