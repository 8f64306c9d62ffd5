"""False alarms and detection on real models, quiet and under load, beside other tools' rules."""
