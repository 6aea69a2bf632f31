import os
from unittest import mock

from isotune_runner.workloads import kernel
from isotune_runner.workloads.adapter import Catalog


def test_gpus_are_hidden_before_a_users_files_are_loaded(monkeypatch, tmp_path):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    monkeypatch.setattr(kernel, "load", lambda *_: os.environ["CUDA_VISIBLE_DEVICES"])
    assert Catalog().load_workload(mock.Mock(), tmp_path, mock.Mock(cuda_version=0)) == ""
