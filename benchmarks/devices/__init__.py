"""The adb and ssh targets on the test devices: what they cost, and what faults do to them."""
