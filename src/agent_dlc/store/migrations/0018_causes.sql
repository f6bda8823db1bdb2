-- The part of its rule that a failure broke. Empty where the check names none.
ALTER TABLE verdicts ADD COLUMN cause VARCHAR DEFAULT '';
ALTER TABLE run_verdicts ADD COLUMN cause VARCHAR DEFAULT '';

-- A finding's sessions share its cause, and may differ in intent and in their first offending tool.
ALTER TABLE finding_sessions ADD COLUMN intent VARCHAR;
ALTER TABLE finding_sessions ADD COLUMN tool VARCHAR;
