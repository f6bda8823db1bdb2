-- Each run of Observe or watch. `ended` stays NULL while it runs, and if it was killed.
CREATE TABLE observe_runs (
    standard VARCHAR NOT NULL,
    folder VARCHAR NOT NULL,
    kind VARCHAR NOT NULL,
    started TIMESTAMP NOT NULL,
    ended TIMESTAMP,
    outcome VARCHAR NOT NULL DEFAULT 'running',
    sources VARCHAR NOT NULL DEFAULT '[]',
    records BIGINT NOT NULL DEFAULT 0,
    quarantined BIGINT NOT NULL DEFAULT 0,
    sessions BIGINT NOT NULL DEFAULT 0
);

-- A row for each time that an alert cleared, so that a recurrence is sent under a new id.
CREATE TABLE cleared_notices (standard VARCHAR NOT NULL, key VARCHAR NOT NULL);
