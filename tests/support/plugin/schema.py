from isotune.schema.workloads.base import WorkloadModel


class Doubling(WorkloadModel):
    size: int

    is_built = True
