"""The formats of the classic protocol: frames, fields, bodies and records."""
