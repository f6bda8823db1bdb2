-- A row holds a bundle: the fragments of one trace that were read together. Earlier rows keep their one `record`.
ALTER TABLE fragments ALTER record DROP NOT NULL;
ALTER TABLE fragments ADD COLUMN bundle BLOB;  -- a JSON list, compressed with zstd
ALTER TABLE fragments ADD COLUMN digests BLOB;  -- 8 bytes for each fragment's id, to tell a copy without inflating it
ALTER TABLE fragments ADD COLUMN size INTEGER;  -- how many fragments
ALTER TABLE fragments ADD COLUMN latest BIGINT;  -- the last one's time, in microseconds since 1970
