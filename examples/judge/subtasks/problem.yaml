problem_format_version: 2025-09
type: scoring
name: Sum, in two subtasks
limits:
  time_limit: 2
