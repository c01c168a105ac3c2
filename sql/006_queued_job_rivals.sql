-- The fingerprint keeps a second job from being accepted under the id of one that still waits. It
-- is NULL in older rows. `senders` counts the requests that rely on the row, so that one which
-- fails takes back only its own part.
ALTER TABLE queued_jobs
    ADD COLUMN fingerprint text,
    ADD COLUMN senders integer NOT NULL DEFAULT 1;
