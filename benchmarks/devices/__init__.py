"""The adb target on the test phone: what it costs, and what faults do to it."""
