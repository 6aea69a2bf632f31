"""A whole ONNX model: its subgraphs as problems, and the model that their schedules make."""
