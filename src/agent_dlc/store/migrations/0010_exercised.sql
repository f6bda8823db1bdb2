-- Whether the run could have broken the rule. NULL for a verdict that was stored before this was recorded.
ALTER TABLE run_verdicts ADD COLUMN exercised BOOLEAN;
ALTER TABLE verdicts ADD COLUMN exercised BOOLEAN;
