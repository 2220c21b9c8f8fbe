problem_format_version: 2025-09
type: interactive
name: Higher or lower
uuid: 7d0c5a0e-3f6b-4c51-9a57-2b8e61c4d9f3
limits:
  time_limit: 1
  memory: 256
