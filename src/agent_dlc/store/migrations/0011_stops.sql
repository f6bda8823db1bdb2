-- A stop holds for the agent that was stopped, until `--restart` lifts it.
ALTER TABLE stops ADD COLUMN agent VARCHAR;
ALTER TABLE stops ADD COLUMN lifted BOOLEAN DEFAULT false;

UPDATE stops SET agent = (
    SELECT any_value(json_extract_string(record, '$.versions.agent')) FROM decisions WHERE id = stops.decision
);

-- A pulled release that runs in spite of a stop of its agent was restarted when it was published.
UPDATE stops SET lifted = true FROM (
    SELECT p.standard, p.decision, json_extract_string(record, '$.versions.agent') AS agent
    FROM published p JOIN decisions ON id = p.decision
) live
WHERE live.standard = stops.standard AND (live.agent = stops.agent OR starts_with(live.agent, 'recorded-'))
    AND NOT EXISTS (SELECT 1 FROM stops own WHERE own.decision = live.decision AND own.intent = stops.intent);
