import json
import pickle
from pathlib import Path

import reasoning_gym
from reasoning_gym.coaching.curriculum_config import CurriculumAttributeConfig, CurriculumExperimentConfig
from reasoning_gym.coaching.experiment import CurriculumExperiment
from reasoning_gym.composite import DatasetSpec

from collector.training import Curriculum, compute_score
from collector.training.stream import Stream


def test_epochs_of_a_library_dataset_are_fresh_and_carry_their_config():
    source = reasoning_gym.create_dataset("gcd", size=5, seed=1, max_value=10**6)
    stream = Stream(source)
    first = [stream.entry(stream.position(index)) for index in range(stream.size)]
    stream.load_state_dict({"epoch": 1, "levels": {}})
    second = [stream.entry(stream.position(index)) for index in range(stream.size)]
    assert [entry["question"] for entry in first] == [entry["question"] for entry in source]
    assert len({entry["question"] for entry in first + second}) == 10
    assert second[0]["task_config"]["max_value"] == 10**6


def test_a_task_that_ends_at_its_size_goes_on():
    specs = [DatasetSpec("gsm_symbolic", 1, {})]
    alone = reasoning_gym.create_dataset("gsm_symbolic", size=3, seed=1)
    for source in (alone, reasoning_gym.create_dataset("composite", size=3, seed=1, datasets=specs)):
        stream = Stream(source)
        assert len({stream.entry(position)["question"] for position in range(9)}) == 9


def test_a_composites_entry_has_its_own_tasks_config():
    specs = [DatasetSpec("gcd", 1, {"max_value": 77}), DatasetSpec("lcm", 1, {"max_value": 88})]
    stream = Stream(reasoning_gym.create_dataset("composite", size=20, seed=1, datasets=specs))
    found = {
        (entry["metadata"]["source_dataset"], entry["task_config"]["max_value"])
        for entry in map(stream.entry, range(20))
    }
    assert found == {("gcd", 77), ("lcm", 88)}


def test_results_from_the_reward_function_move_the_level_of_every_copy():
    stream = Stream(Curriculum(["gcd"], window=4))
    copy = pickle.loads(pickle.dumps(stream))

    def train(right):
        entry = copy.entry(copy.position(0))
        text = f"<answer>{entry['answer'] if right else 'no'}</answer>"
        for _ in range(4):
            compute_score(
                "gym", text, json.dumps(entry), {"think_opened": False, "journal": stream.journal.path}
            )
        return copy.entry(copy.position(1))["level"]

    assert [train(True), train(True), train(False)] == [1, 2, 1]
    restored = Stream(Curriculum(["gcd"], window=4))
    restored.load_state_dict(json.loads(json.dumps(stream.state_dict())))
    assert restored.entry(9) == copy.entry(9)


def test_an_experiments_levels_are_restored():
    def experiment():
        config = CurriculumExperimentConfig({"gcd": CurriculumAttributeConfig({"*": 0})})
        return CurriculumExperiment("test", config, size=10, seed=1)

    stream, restored = Stream(experiment()), Stream(experiment())
    stream.source.update_difficulty("gcd", "increment")
    assert restored.state_dict() != stream.state_dict()
    restored.load_state_dict(json.loads(json.dumps(stream.state_dict())))
    assert restored.state_dict() == stream.state_dict()
    assert restored.entry(3)["metadata"]["difficulty"] == stream.entry(3)["metadata"]["difficulty"]


def test_the_journal_goes_with_its_maker(tmp_path):
    stream = Stream(Curriculum(["gcd"]), folder=tmp_path)
    assert list(tmp_path.iterdir()) == [Path(stream.journal.path)]
    del stream
    assert not list(tmp_path.iterdir())
