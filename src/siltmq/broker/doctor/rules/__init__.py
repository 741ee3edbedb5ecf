"""Pure functions from evidence to findings. docs/doctor.md lists their thresholds."""
