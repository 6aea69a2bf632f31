from isotune.formats.t1.problem import T1Problem
from isotune.formats.t1.space import ImportedSpace


def test_whole_floats_stay_floats():
    listed = {"scale": "[1.0, 2.0]", "count": "[1, 2]"}
    parameters = [{"Name": n, "Type": "float", "Values": each} for n, each in listed.items()]
    kernel = {"Language": "CUDA", "KernelName": "f", "KernelFile": "k.cu", "LocalSize": {"X": "1"}}
    problem = T1Problem.model_validate(
        {"ConfigurationSpace": {"TuningParameters": parameters}, "KernelSpecification": kernel}
    )
    assert ImportedSpace(problem, []).to_json()["parameters"] == [
        {"name": "scale", "values": [1, 2], "type": "real"},
        {"name": "count", "values": [1, 2]},
    ]
