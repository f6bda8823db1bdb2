-- Why a run may prove less about its example than its verdicts suggest. NULL where nothing is known against it.
ALTER TABLE runs ADD COLUMN caveat VARCHAR;
