"""Tensor computations that TVM's MetaSchedule schedules. Only `scheduling` imports TVM."""
