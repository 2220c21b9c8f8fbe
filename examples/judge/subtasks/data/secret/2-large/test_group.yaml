max_score: 70
score_aggregation: sum
require_pass: secret/1-small
