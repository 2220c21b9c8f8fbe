problem_format_version: 2025-09
type: [scoring, submit-answer]
name: Sum, without a program
