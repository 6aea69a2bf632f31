import os
from unittest import mock

from isotune_runner.workloads.kernel import workload
from isotune_runner.workloads.kernel.adapter import KernelAdapter


def test_gpus_are_hidden_before_a_users_files_are_loaded(monkeypatch, tmp_path):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    monkeypatch.setattr(workload, "load", lambda *_: os.environ["CUDA_VISIBLE_DEVICES"])
    assert KernelAdapter().load_workload(mock.Mock(), tmp_path, mock.Mock(cuda_version=0)) == ""
