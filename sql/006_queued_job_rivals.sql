-- The fingerprint keeps a second job from being accepted under the id of one that still waits. It
-- is NULL in older rows.
-- `senders` has a random token for each request that relies on the row, so that one which fails
-- takes back only its own part. A row with none counts as absent; 0 is never taken back.
ALTER TABLE queued_jobs
    ADD COLUMN fingerprint text,
    ADD COLUMN senders bigint[] NOT NULL DEFAULT '{0}';
