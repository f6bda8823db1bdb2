-- Pruning forgets who a session's user was. Sessions with the same random `unit` had one user on one day.
CREATE TABLE pruned_users (session VARCHAR NOT NULL, unit VARCHAR NOT NULL);

-- Where each standard was last observed from, by which a renamed one is recognised.
CREATE TABLE standard_folders (standard VARCHAR PRIMARY KEY, folder VARCHAR NOT NULL);
INSERT INTO standard_folders SELECT standard, arg_max(folder, last_seen) FROM findings GROUP BY standard;
