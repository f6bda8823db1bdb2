-- The revision of the check's code that gave the verdict. All checks began at 1.
ALTER TABLE verdicts ADD COLUMN check_revision INTEGER DEFAULT 1;

-- `exercised` stays unknown for a pass that was stored before it was recorded.
CREATE OR REPLACE VIEW analysis.verdicts AS
SELECT standard, session, night, intent, agent_version, settled, criterion, scorer, status, v.steps, score, reason, details,
    if(status = 'pass', exercised, status <> 'na') AS exercised
FROM analysis.sessions JOIN main.verdicts v USING (standard, session) WHERE superseded IS NULL;

CREATE OR REPLACE VIEW analysis.run_verdicts AS
SELECT evaluation, run, example, trial, intent, criterion, scorer, status, steps, score, reason, details,
    if(status = 'pass', exercised, status <> 'na') AS exercised
FROM main.run_verdicts JOIN main.runs USING (evaluation, run);
