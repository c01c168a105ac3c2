-- Checkpoints: sessions as they are stored. Their files and variables lie in chunks, which are blobs
-- of the kind `checkpoint`. No job can name those, and no tenant can fetch them.
--
-- A commit locks in this order: the tenant's quota, the tenant's erasing, the session's row, the
-- chunks' rows by id, and its own row.

CREATE SEQUENCE checkpoint_ids;

CREATE TABLE checkpoints (
    -- One that is replaced gets a new id.
    id          bigint PRIMARY KEY,
    tenant      text NOT NULL,
    -- A snapshot's, or for a session's automatic checkpoint `checkpoint:` and its session_run.
    name        text COLLATE "C" NOT NULL,
    automatic   boolean NOT NULL,
    -- The session, the run that opened it, and the last of its runs that this holds.
    session     text NOT NULL,
    session_run bigint NOT NULL,
    last_run    bigint NOT NULL,
    -- The session's count of changes, and the id of the session.snapshot.
    changes     bigint NOT NULL,
    step_id     text,
    -- An object for each session whose work it holds, from the first to its own. Each has
    -- `last_run`, and what the audit has of the opening run, which may be pruned meanwhile.
    lineage     jsonb NOT NULL,
    size        bigint NOT NULL,
    taken_at    timestamptz NOT NULL DEFAULT now(),
    -- The worker's own: see worker/db/checkpoints.h.
    description bytea NOT NULL,
    manifest    bytea NOT NULL,
    not_kept    bytea NOT NULL,
    chunks      uuid[] NOT NULL,
    UNIQUE (tenant, name)
);
-- With `fastupdate`, each look-up would read a long list of recent additions.
CREATE INDEX checkpoints_chunks ON checkpoints USING gin (chunks) WITH (fastupdate = off);
CREATE INDEX checkpoints_lineage ON checkpoints USING gin (lineage jsonb_path_ops)
    WITH (fastupdate = off);
CREATE UNIQUE INDEX checkpoints_automatic ON checkpoints (session_run) WHERE automatic;
CREATE INDEX checkpoints_snapshots ON checkpoints (tenant, name) WHERE NOT automatic;
-- ANALYZE would copy samples of the content into pg_statistic, where erasing cannot reach them.
ALTER TABLE checkpoints
    ALTER description SET STATISTICS 0,
    ALTER manifest SET STATISTICS 0,
    ALTER not_kept SET STATISTICS 0;

-- For a session.open with `from`: that checkpoint's id, session_run and last_run. They outlive it.
ALTER TABLE code_executions
    ADD COLUMN from_checkpoint bigint,
    ADD COLUMN from_session_run bigint,
    ADD COLUMN from_last_run bigint;
SELECT add_audit_index('code_executions_erased_steps',
                       '(session_run, run) WHERE session_run IS NOT NULL AND erased_at IS NOT NULL');

-- Chunks

CREATE OR REPLACE FUNCTION blob_is_named(the_blob uuid) RETURNS boolean LANGUAGE sql STABLE
SET enable_seqscan = off AS $$
    SELECT EXISTS (SELECT FROM run_blobs WHERE blob = the_blob)
        OR EXISTS (SELECT FROM checkpoints WHERE chunks @> ARRAY[the_blob])
$$;

CREATE FUNCTION release_checkpoint_blobs() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO released_blobs SELECT unnest(OLD.chunks) EXCEPT SELECT unnest(NEW.chunks);
    RETURN NULL;
END
$$;

CREATE TRIGGER release_checkpoint_blobs AFTER DELETE OR UPDATE OF chunks ON checkpoints
FOR EACH ROW EXECUTE FUNCTION release_checkpoint_blobs();

CREATE FUNCTION lineage_has_erased_run(lineage jsonb) RETURNS boolean LANGUAGE sql
SET enable_seqscan = off SET jit = off AS $$
    SELECT EXISTS (
        SELECT FROM jsonb_to_recordset(lineage) AS held (run bigint, last_run bigint), LATERAL (
            SELECT FROM code_executions AS e
            WHERE e.session_run = held.run AND e.run <= held.last_run AND erased_at IS NOT NULL
            LIMIT 1) AS erased)
$$;

-- Stores a chunk, in `the_bytes` or in an S3 object, or mends it if it is damaged. It is kept for as
-- long as a silent upload is, so a worker that dies before its commit leaves nothing for good. It is
-- false, and stores nothing, if the chunk may hold the work of an erased run.
CREATE FUNCTION store_checkpoint_chunk(
    the_tenant text, lineage jsonb, the_hash text, the_size integer, the_bytes bytea, the_object uuid
) RETURNS boolean LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    the_id uuid;
    lacks_bytes boolean;
BEGIN
    -- The checkpoint's commit waits for the disk, and notices a chunk that a crash has lost.
    PERFORM set_config('synchronous_commit', 'off', true);
    PERFORM pg_advisory_xact_lock_shared(4, hashtext(the_tenant));
    IF lineage_has_erased_run(lineage) THEN
        UPDATE unused_objects SET delete_at = now() WHERE object = the_object;
        RETURN false;
    END IF;
    WHILE the_id IS NULL LOOP
        UPDATE blobs SET kept_until = upload_deadline()
        WHERE tenant = the_tenant AND kind = 'checkpoint' AND hash = the_hash AND state = 'stored'
        RETURNING id, damaged INTO the_id, lacks_bytes;
        EXIT WHEN FOUND;
        INSERT INTO blobs (tenant, kind, state, hash, size, kept_until)
        VALUES (the_tenant, 'checkpoint', 'stored', the_hash, the_size, upload_deadline())
        ON CONFLICT (tenant, kind, hash) WHERE state = 'stored' DO NOTHING
        RETURNING id, true INTO the_id, lacks_bytes;
    END LOOP;
    IF NOT lacks_bytes THEN
        UPDATE unused_objects SET delete_at = now() WHERE object = the_object;
        RETURN true;
    END IF;
    DELETE FROM unused_objects WHERE object = the_object AND delete_at > now();
    IF the_object IS NOT NULL AND NOT FOUND THEN
        RAISE 'the object of a chunk has just been deleted';
    END IF;
    WITH deleted AS (DELETE FROM blob_chunks WHERE blob = the_id RETURNING object)
    INSERT INTO unused_objects SELECT object, now() FROM deleted WHERE object IS NOT NULL;
    INSERT INTO blob_chunks VALUES (the_id, 0, the_size, the_bytes, the_object);
    UPDATE blobs SET damaged = false WHERE id = the_id AND damaged;
    RETURN true;
END
$$;

-- Of SHA-256 sums that lie one after another.
CREATE FUNCTION split_hashes(packed bytea) RETURNS text[] LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY(SELECT encode(substr(packed, start, 32), 'hex')
                 FROM generate_series(1, length(packed), 32) AS start)
$$;

-- From now on, only checkpoints keep these chunks.
CREATE FUNCTION release_checkpoint_uploads(the_tenant text, packed bytea) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    hashes text[] := split_hashes(packed);
    ids uuid[] := ARRAY(
        SELECT id FROM blobs WHERE tenant = the_tenant AND kind = 'checkpoint' AND state = 'stored'
            AND hash = ANY (hashes) ORDER BY id FOR NO KEY UPDATE);
BEGIN
    UPDATE blobs SET kept_until = NULL WHERE id = ANY (ids);
    INSERT INTO released_blobs SELECT unnest(ids);
END
$$;

-- The quota

-- A snapshot counts in full, whatever it shares with others.
CREATE OR REPLACE VIEW counted_blobs AS
SELECT id, tenant, state, hash, size, counted_until FROM blobs
WHERE counted_until > now() AND NOT damaged
UNION ALL
SELECT uuid '00000000-0000-0000-0000-000000000000', tenant, 'snapshot', NULL, size, NULL
FROM checkpoints WHERE NOT automatic;

-- What counts besides the snapshot of this name, which a new one would replace.
CREATE FUNCTION usage_beside_snapshot(the_tenant text, the_name text, OUT used bigint,
                                      OUT snapshots bigint)
LANGUAGE sql STABLE AS $$
    SELECT (SELECT coalesce(sum(blob_charge(size)), 0) FROM counted_blobs WHERE tenant = the_tenant)
            - coalesce(sum(blob_charge(size)) FILTER (WHERE name = the_name), 0),
        count(*) FILTER (WHERE name <> the_name)
    FROM checkpoints WHERE tenant = the_tenant AND NOT automatic
$$;

-- Committing

-- If so, the session stays with that worker until the transaction ends.
CREATE FUNCTION lock_session_of_worker(the_tenant text, the_name text, the_run bigint,
                                       the_worker text)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM sessions WHERE tenant = the_tenant AND name = the_name AND opened_run = the_run
        AND worker = the_worker AND state = 'open' FOR SHARE;
    RETURN FOUND;
END
$$;

-- Adds a checkpoint, or replaces the one of that name. `own` is the last object of its lineage, and
-- also has `name`, `changes` and `step_id`. `hashes` are its chunks', and `uploads` those of all
-- that its session has stored since its last commit. With no `quota`, it is automatic.
--
-- The verdict is committed, full, moved (the worker no longer has the session), erased, or missing.
-- `missing` then has the hashes of the chunks that are gone or damaged, in order.
CREATE FUNCTION commit_checkpoint(
    own jsonb, ancestors jsonb, the_worker text, the_size bigint, the_description bytea,
    the_manifest bytea, the_not_kept bytea, hashes bytea, uploads bytea, quota bigint,
    most_snapshots bigint, OUT verdict text, OUT missing bytea
) LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    the_tenant text := own ->> 'tenant';
    the_lineage jsonb := coalesce(ancestors, '[]')
        || (own - 'name' - 'changes' - 'step_id' || jsonb_build_object('started_at', now()));
    wanted text[] := split_hashes(hashes);
    locked text[] := wanted || split_hashes(uploads);
    ids uuid[];
BEGIN
    IF quota IS NOT NULL THEN
        PERFORM pg_advisory_xact_lock(2, hashtext(the_tenant));
        verdict := 'full';
        IF (SELECT used + blob_charge(the_size) > quota OR snapshots >= most_snapshots
            FROM usage_beside_snapshot(the_tenant, own ->> 'name')) THEN
            RETURN;
        END IF;
        DELETE FROM quota_estimates WHERE tenant = the_tenant;
    END IF;
    PERFORM pg_advisory_xact_lock_shared(4, hashtext(the_tenant));
    verdict := CASE
        WHEN lineage_has_erased_run(the_lineage) THEN 'erased'
        WHEN quota IS NULL AND NOT lock_session_of_worker(
            the_tenant, own ->> 'session', (own -> 'run')::bigint, the_worker) THEN 'moved' END;
    IF verdict IS NOT NULL THEN
        RETURN;
    END IF;

    WITH present AS MATERIALIZED (
        SELECT id, hash, damaged FROM blobs
        WHERE tenant = the_tenant AND kind = 'checkpoint' AND state = 'stored'
            AND hash = ANY (locked) ORDER BY id FOR NO KEY UPDATE)
    SELECT coalesce(array_agg(DISTINCT id), '{}'),
        string_agg(decode(hash, 'hex'), '' ORDER BY decode(hash, 'hex'))
            FILTER (WHERE damaged IS NOT FALSE)
    INTO ids, missing
    -- Only a hash or a merge can do this join, so it is quick whatever the planner expects.
    FROM unnest(wanted) WITH ORDINALITY AS asked (hash, place) FULL JOIN present USING (hash)
    WHERE coalesce(place, 0) > 0;
    IF missing IS NOT NULL THEN
        verdict := 'missing';
        RETURN;
    END IF;

    INSERT INTO checkpoints VALUES (
        nextval('checkpoint_ids'), the_tenant, own ->> 'name', quota IS NULL, own ->> 'session',
        (own -> 'run')::bigint, (own -> 'last_run')::bigint, (own -> 'changes')::bigint,
        own ->> 'step_id', the_lineage, the_size, now(), the_description, the_manifest,
        the_not_kept, ids)
    ON CONFLICT (tenant, name) DO UPDATE SET
        (id, session, session_run, last_run, changes, step_id, lineage, size, taken_at, description,
         manifest, not_kept, chunks)
        = (excluded.id, excluded.session, excluded.session_run, excluded.last_run, excluded.changes,
           excluded.step_id, excluded.lineage, excluded.size, excluded.taken_at,
           excluded.description, excluded.manifest, excluded.not_kept, excluded.chunks)
    -- A commit that its worker gave up for lost can still arrive, after a later one.
    WHERE NOT excluded.automatic OR excluded.changes >= checkpoints.changes;
    PERFORM release_checkpoint_uploads(the_tenant, uploads);
    verdict := 'committed';
END
$$;

-- Erasing and pruning

-- The lock makes each chunk and each commit come wholly before this, or see that the run is erased.
CREATE FUNCTION erase_checkpoints_of_run() RETURNS trigger LANGUAGE plpgsql
SET enable_seqscan = off SET jit = off AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(4, hashtext(NEW.tenant));
    DELETE FROM checkpoints
    WHERE lineage @> jsonb_build_array(jsonb_build_object('run', NEW.session_run)) AND EXISTS (
        SELECT FROM jsonb_to_recordset(lineage) AS held (run bigint, last_run bigint)
        WHERE held.run = NEW.session_run AND held.last_run >= NEW.run);
    RETURN NULL;
END
$$;

CREATE TRIGGER erase_checkpoints_of_run AFTER UPDATE OF erased_at ON code_executions FOR EACH ROW
WHEN (OLD.erased_at IS NULL AND NEW.erased_at IS NOT NULL AND NEW.session_run IS NOT NULL)
EXECUTE FUNCTION erase_checkpoints_of_run();

-- The opening runs that checkpoints hold and the audit no longer has, as far as they are known.
CREATE FUNCTION pruned_runs_of_checkpoints() RETURNS SETOF code_executions LANGUAGE sql STABLE AS $$
    SELECT held.* FROM checkpoints, jsonb_populate_recordset(NULL::code_executions, lineage) AS held
    WHERE NOT EXISTS (SELECT FROM code_executions AS e WHERE e.run = held.run)
$$;

-- A snapshot is its tenant's, and a session that goes on needs its checkpoint. That of a session
-- which has ended is only a record, and goes with the others.
CREATE FUNCTION prune_checkpoint_of_run() RETURNS trigger LANGUAGE plpgsql
SET enable_seqscan = off AS $$
BEGIN
    DELETE FROM checkpoints WHERE automatic AND session_run = OLD.run AND NOT EXISTS (
        SELECT FROM sessions WHERE tenant = OLD.tenant AND name = OLD.session
            AND opened_run = OLD.run AND state NOT IN ('lost', 'expired'));
    RETURN NULL;
END
$$;

CREATE TRIGGER prune_checkpoint_of_run AFTER DELETE ON code_executions FOR EACH ROW
WHEN (OLD.run = OLD.session_run) EXECUTE FUNCTION prune_checkpoint_of_run();
