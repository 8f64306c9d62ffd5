"""Android phones, through the adb server of this host."""
