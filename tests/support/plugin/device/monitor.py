from isotune_runner.devices.monitor import Monitor

monitor = Monitor
