"""Whole runs that any CUDA driver must get right. A subclass gives the `shell` fixture."""

import json

import pytest

from tests.support import gpu_cases
from tests.support.gpu_cases import features


class RunContract:
    def test_each_unruly_candidate_costs_only_its_own_trial(self, shell):
        file = shell.write(gpu_cases.unruly(measurement={"timeout": "3s", "prune": False}))
        status = shell.json("run", file)["status"]
        trials = {each["parameters"]["FAULT"]: each for each in gpu_cases.trials(shell, "unruly")}
        assert {n: each["outcome"] for n, each in trials.items()} == gpu_cases.UNRULY_OUTCOMES
        assert "not meant to build" in trials[1]["message"]
        assert all("a kernel faulted on the GPU" in trials[n]["message"] for n in (2, 3))
        assert status["best"]["parameters"] == {"FAULT": 11}
        # No worker that was killed or spoiled passed for a stranger.
        for each in (trials[0], trials[11]):
            assert (each["isolation"]["verdict"], each["isolation"]["reason"]) == ("Clean", "")
            assert "seen" not in each["isolation"]["evidence"]

    def test_a_known_ranking_is_found(self, shell):
        file = shell.write(gpu_cases.dawdle([4000, 2000, 1500, 1000], twins=[0, 1]))
        status = shell.json("run", file)["status"]
        assert status["best"]["parameters"]["MICROSECONDS"] == 1000
        assert status["best"]["speedup"] == pytest.approx(4, rel=0.1)
        tied = [each["parameters"] for each in status["finalists"] if each["tiedWithBest"]]
        assert {each["MICROSECONDS"] for each in tied} == {1000}
        assert {each["TWIN"] for each in tied} >= {1 - status["best"]["parameters"]["TWIN"]}
        assert gpu_cases.condition(status, "Isolated")["status"] == "True"


class FeatureContract:
    """A subclass gives the fixtures `shell` and `architecture`."""

    @pytest.fixture
    def tried(self, shell):
        def tried(document):
            shell("run", shell.write(document))
            return gpu_cases.trials(shell, document["metadata"]["name"])

        return tried

    @pytest.fixture
    def hopper(self, architecture):
        if architecture != "sm_90a":
            pytest.skip(f"it needs a Hopper GPU, and this one is {architecture}")

    def test_a_struct_arrives_with_its_pointers_and_padding(self, shell, tried):
        [trial] = tried(features.struct())
        assert trial["outcome"] == "Measured"
        shell("export", "kernel", "--format", "best", "--out", "best")
        exported = json.loads((shell.folder / "best" / "best.json").read_text())["kernel"]
        assert exported["arguments"][1]["offsets"] == [0, 8, 16, 32]
        assert exported["arguments"][1]["align"] == 8

    def test_a_cooperative_grid_fills_the_gpu_and_no_more(self, tried):
        fitting, too_many = tried(features.cooperative([2, 9]))
        assert fitting["outcome"] == "Measured", fitting["message"]
        assert too_many["outcome"] == "LaunchFailed"
        assert "blocks on the GPU at once" in too_many["message"]

    def test_blocks_are_grouped_in_clusters(self, tried, hopper):
        portable, largest, uneven = tried(features.cluster([2, 8, 3]))
        assert portable["outcome"] == "Measured", portable["message"]
        assert largest["outcome"] == "Measured", largest["message"]
        assert "is no multiple of the cluster (3, 2, 1)" in uneven["message"]

    def test_tma_copies_a_box_through_a_tensor_map(self, tried, hopper):
        [trial] = tried(features.tensor_map())
        assert trial["outcome"] == "Measured"

    def test_the_hopper_example_is_right_wherever_it_fits(self, shell, tried, hopper):
        trials = tried(features.hopper_example(TILE_N=[64, 256], STAGES=[2, 5]))
        assert {each["outcome"] for each in trials} == {"Measured"}, trials
        # Five stages of the largest tiles would take 241 KiB.
        assert len(trials) == 7
        shell("export", "hopper-matmul", "--format", "best", "--out", "best")
        best = json.loads((shell.folder / "best" / "best.json").read_text())
        assert best["device"]["architecture"] == "sm_90a"
        described = best["kernel"]["arguments"][1]["tensorMap"]
        assert described["box"] == [best["parameters"]["TILE_M"], 64]
        assert described["strides"] == [256]
