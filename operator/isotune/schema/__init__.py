"""The TuningRun resource: what people write in its spec, and what isotune writes in its status."""
