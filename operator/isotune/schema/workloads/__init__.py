"""The fields of each kind of workload."""
