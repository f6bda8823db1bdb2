-- A decision is made on one revision of a session. With `alone`, it says nothing of the finding's other sessions.
ALTER TABLE reviews ADD COLUMN revision INTEGER;
ALTER TABLE reviews ADD COLUMN alone BOOLEAN DEFAULT false;

CREATE OR REPLACE VIEW standing_reviews AS
WITH decided AS (
    FROM reviews WHERE action IN ('confirm', 'missing', 'dismiss', 'fine')
    AND number NOT IN (SELECT undoes FROM reviews WHERE undoes IS NOT NULL)
)
SELECT * FROM decided r WHERE NOT EXISTS (
    SELECT 1 FROM decided later WHERE later.finding = r.finding AND later.number > r.number AND CASE
        WHEN later.action = 'fine' THEN r.action = 'missing'
        WHEN later.action <> 'dismiss' THEN false
        WHEN later.alone THEN r.action = 'confirm' AND r.session = later.session
        ELSE NOT (r.action = 'dismiss' AND r.alone)
    END
);
