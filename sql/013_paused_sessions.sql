-- Sessions that outlive their worker. One with the state `paused` is only its checkpoint, and its
-- `worker` is the last that held it. The rules are triggers, so that they bind older workers too.

ALTER TABLE sessions
    ADD fingerprint    text,
    ADD limit_mb       integer,
    ADD idle_timeout_s integer,
    ADD ends_at        timestamptz,
    -- For one that is paused.
    ADD expires_at     timestamptz,
    -- The highest session_changes among its runs that have been deleted.
    ADD pruned_changes bigint NOT NULL DEFAULT 0;
CREATE INDEX sessions_expiry ON sessions (expires_at) WHERE state = 'paused';

ALTER TABLE session_hosts ADD wakes boolean NOT NULL DEFAULT false;

-- The session's count of changes as the step ended. NULL if that is not known, as while it runs.
-- 0 while it waits, as for memory, and has yet to do what could not be done again.
ALTER TABLE code_executions ADD session_changes bigint;

CREATE FUNCTION op_may_change_session(op text) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT op NOT IN (
        'session.open', 'session.close', 'session.pause', 'session.snapshot', 'session.read',
        'session.list', 'session.stat', 'process.read', 'process.list', 'interpreter.list')
$$;

CREATE FUNCTION session_has_checkpoint(the_run bigint) RETURNS boolean LANGUAGE sql AS $$
    SELECT EXISTS (SELECT FROM checkpoints WHERE session_run = the_run AND automatic)
$$;

-- Whether its checkpoint holds every step that may have changed it. A claim is committed before
-- its step runs. Those of earlier workers are all in the checkpoint that this one woke it from.
CREATE FUNCTION session_is_saved(s sessions) RETURNS boolean LANGUAGE sql AS $$
    SELECT EXISTS (
        SELECT FROM checkpoints AS saved
        WHERE saved.session_run = s.opened_run AND saved.automatic
        AND saved.changes >= s.pruned_changes AND NOT EXISTS (
            SELECT FROM code_executions AS step
            WHERE step.session_run = s.opened_run AND step.worker = s.worker AND coalesce(
                step.session_changes > saved.changes,
                op_may_change_session(step.op)
                AND coalesce(step.finished_at, 'infinity') >= saved.taken_at)))
$$;

-- What its state is, though no worker may have noted that yet.
CREATE FUNCTION session_state(s sessions) RETURNS text LANGUAGE sql AS $$
    SELECT CASE
        WHEN s.state = 'open' THEN CASE
            WHEN worker_is_alive(s.worker) THEN 'open'
            WHEN session_is_saved(s) THEN 'paused'
            ELSE 'lost' END
        WHEN s.state <> 'paused' THEN s.state
        WHEN s.expires_at <= now() THEN 'expired'
        WHEN session_has_checkpoint(s.opened_run) THEN 'paused'
        ELSE 'lost' END
$$;

-- A claim shares this lock, and whoever takes the session for lost holds it alone. So each claim is
-- either seen by that one, or refused. Unlike a lock on the row, it writes nothing.
CREATE FUNCTION session_lock_key(the_run bigint) RETURNS integer LANGUAGE sql IMMUTABLE AS $$
    SELECT (the_run % 2147483648)::integer
$$;

CREATE FUNCTION pause_if_saved() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.state = 'lost' THEN
        PERFORM pg_advisory_xact_lock(5, session_lock_key(OLD.opened_run));
        IF NOT session_is_saved(OLD) THEN
            RETURN NEW;
        END IF;
    END IF;
    NEW.state := 'paused';
    -- A wake that has failed leaves no run, and must not bring the expiry forward.
    NEW.expires_at := least(OLD.ends_at, greatest(
        OLD.expires_at,
        OLD.idle_timeout_s * interval '1 second' + coalesce(
            (SELECT finished_at FROM code_executions WHERE session_run = OLD.opened_run
             ORDER BY run DESC LIMIT 1),
            now())));
    RETURN NEW;
END
$$;

CREATE TRIGGER pause_if_saved BEFORE UPDATE ON sessions FOR EACH ROW
WHEN (OLD.state = 'open' AND NEW.state IN ('lost', 'paused')) EXECUTE FUNCTION pause_if_saved();

-- That of a lost session stays, for a session.open that names it.
CREATE FUNCTION delete_session_checkpoint() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM checkpoints WHERE session_run = OLD.opened_run AND automatic;
    RETURN NULL;
END
$$;

CREATE TRIGGER delete_closed_checkpoint AFTER DELETE ON sessions FOR EACH ROW
EXECUTE FUNCTION delete_session_checkpoint();
CREATE TRIGGER delete_expired_checkpoint AFTER UPDATE ON sessions FOR EACH ROW
WHEN (NEW.state = 'expired') EXECUTE FUNCTION delete_session_checkpoint();

CREATE FUNCTION skip_row() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RETURN NULL;
END
$$;

-- An older worker deletes every session that has not been open for a week.
CREATE TRIGGER keep_paused_session BEFORE DELETE ON sessions FOR EACH ROW
WHEN (OLD.state = 'paused' AND OLD.changed_at < now() - interval '7 days')
EXECUTE FUNCTION skip_row();

CREATE FUNCTION note_pruned_step() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    changes bigint := coalesce(OLD.session_changes, 9223372036854775807);
BEGIN
    UPDATE sessions SET pruned_changes = changes
    WHERE tenant = OLD.tenant AND name = OLD.session AND opened_run = OLD.session_run
    AND state = 'open' AND worker = OLD.worker AND pruned_changes < changes;
    RETURN NULL;
END
$$;

CREATE TRIGGER note_pruned_step AFTER DELETE ON code_executions FOR EACH ROW
WHEN (OLD.session_run IS NOT NULL AND (OLD.session_changes > 0 OR OLD.status = 'abandoned'))
EXECUTE FUNCTION note_pruned_step();

-- An older worker takes a paused session for lost, and would open another over it. So the session
-- goes to a worker that can wake it, to which the older one then forwards the step.
CREATE FUNCTION hand_to_waking_host(step code_executions) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    heir text;
BEGIN
    IF NOT EXISTS (
        SELECT FROM sessions WHERE tenant = step.tenant AND name = step.session
        AND (state = 'paused' OR (state = 'open' AND worker <> step.worker
                                  AND changed_at > now() - interval '1 second'))) THEN
        RETURN false;
    END IF;
    SELECT worker INTO heir FROM session_hosts
    WHERE wakes AND capacity > 0 AND worker_is_alive(worker)
    AND queue_prefix = (SELECT queue_prefix FROM session_hosts WHERE worker = step.worker)
    ORDER BY random() LIMIT 1;
    UPDATE sessions SET state = 'open', worker = heir, changed_at = now()
    WHERE tenant = step.tenant AND name = step.session AND state = 'paused' AND heir IS NOT NULL;
    RETURN true;
END
$$;

-- A claim that is left out counts as busy, so its worker soon routes the step again.
CREATE FUNCTION check_step_claim() RETURNS trigger LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    IF NEW.session_run IS NOT NULL THEN
        PERFORM pg_advisory_xact_lock_shared(5, session_lock_key(NEW.session_run));
        PERFORM FROM sessions WHERE tenant = NEW.tenant AND name = NEW.session
        AND opened_run = NEW.session_run AND state = 'open' AND worker = NEW.worker;
        RETURN CASE WHEN FOUND THEN NEW END;
    END IF;
    IF EXISTS (SELECT FROM session_hosts WHERE worker = NEW.worker AND NOT wakes) THEN
        RETURN CASE WHEN NOT hand_to_waking_host(NEW) THEN NEW END;
    END IF;
    RETURN NEW;
END
$$;

CREATE TRIGGER check_step_claim BEFORE INSERT ON code_executions FOR EACH ROW
WHEN (NEW.session IS NOT NULL AND NEW.delivery IS NOT NULL) EXECUTE FUNCTION check_step_claim();

-- For a claim that has waited, and is about to change its session. It is checked as a new one is.
CREATE FUNCTION resume_step_claim(the_run bigint, the_session_run bigint) RETURNS boolean
LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(5, session_lock_key(the_session_run));
    UPDATE code_executions AS step SET session_changes = NULL
    WHERE run = the_run AND finished_at IS NULL AND EXISTS (
        SELECT FROM sessions AS s WHERE s.tenant = step.tenant AND s.name = step.session
        AND s.opened_run = the_session_run AND s.state = 'open' AND s.worker = step.worker);
    RETURN FOUND;
END
$$;

-- Returns opened, taken (one of that name is paused, or on another worker) or full (the tenant's
-- limit). An older worker gives only the first five arguments.
DROP FUNCTION open_session;
CREATE FUNCTION open_session(
    the_tenant text, the_name text, the_worker text, the_run bigint, most bigint,
    the_fingerprint text = NULL, the_limit_mb integer = NULL, the_idle_timeout_s integer = NULL,
    max_age_s integer = NULL
) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(1, hashtext(the_tenant));
    UPDATE sessions SET state = 'lost', changed_at = now()
    WHERE tenant = the_tenant AND state = 'open' AND session_host_is_gone(worker);

    IF EXISTS (SELECT FROM sessions WHERE tenant = the_tenant AND name = the_name AND (
        state = 'paused' OR (state = 'open' AND (
            worker <> the_worker OR session_has_checkpoint(opened_run)))) FOR UPDATE) THEN
        RETURN 'taken';
    END IF;
    IF (SELECT count(*) FROM sessions WHERE tenant = the_tenant AND name <> the_name
        AND (state = 'open' OR (state = 'paused' AND expires_at > now()))) >= most THEN
        RETURN 'full';
    END IF;
    INSERT INTO sessions (
        tenant, name, worker, state, opened_run, fingerprint, limit_mb, idle_timeout_s, ends_at)
    VALUES (
        the_tenant, the_name, the_worker, 'open', the_run, the_fingerprint, the_limit_mb,
        the_idle_timeout_s, now() + max_age_s * interval '1 second')
    ON CONFLICT (tenant, name) DO UPDATE
    SET worker = the_worker, state = 'open', opened_run = the_run, changed_at = now(),
        fingerprint = the_fingerprint, limit_mb = the_limit_mb, idle_timeout_s = the_idle_timeout_s,
        ends_at = excluded.ends_at, expires_at = NULL, pruned_changes = 0;
    UPDATE code_executions SET session_run = the_run WHERE run = the_run;
    RETURN 'opened';
END
$$;

-- For a step that needs no container. Returns whether the session was still paused.
CREATE FUNCTION use_paused_session(
    the_tenant text, the_name text, the_run bigint, step_run bigint, closes boolean
) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    UPDATE sessions SET expires_at = least(ends_at, now() + idle_timeout_s * interval '1 second'),
        changed_at = CASE WHEN closes THEN now() ELSE changed_at END
    WHERE tenant = the_tenant AND name = the_name AND opened_run = the_run AND state = 'paused';
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    DELETE FROM sessions WHERE tenant = the_tenant AND name = the_name AND closes;
    UPDATE code_executions SET session_run = the_run WHERE run = step_run;
    RETURN true;
END
$$;

-- Makes a snapshot of a session's checkpoint. Returns a verdict of commit_checkpoint.
CREATE FUNCTION copy_checkpoint(
    the_run bigint, the_name text, the_step_id text, quota bigint, most_snapshots bigint,
    OUT verdict text, OUT not_kept bytea
) LANGUAGE plpgsql AS $$
DECLARE
    saved checkpoints;
    hashes bytea;
BEGIN
    SELECT * INTO saved FROM checkpoints WHERE session_run = the_run AND automatic;
    IF NOT FOUND THEN
        verdict := 'moved';
        RETURN;
    END IF;
    SELECT coalesce(string_agg(decode(hash, 'hex'), ''), '') INTO hashes
    FROM blobs WHERE id = ANY (saved.chunks);
    not_kept := saved.not_kept;
    verdict := (commit_checkpoint(
        saved.lineage -> -1
            || jsonb_build_object('name', the_name, 'changes', saved.changes, 'step_id', the_step_id),
        saved.lineage - -1, NULL, saved.size, saved.description, saved.manifest, saved.not_kept,
        hashes, '', quota, most_snapshots)).verdict;
END
$$;

-- Ends the sessions of workers that are gone and those whose time is up, and deletes what ended
-- long ago. Returns how many sessions are paused.
CREATE FUNCTION prune_sessions(the_worker text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    gone text[];
BEGIN
    -- One worker at a time, since two would lock the same rows in different orders.
    IF pg_try_advisory_xact_lock(hashtextextended('sandq sessions', 0)) THEN
        gone := ARRAY(SELECT worker FROM session_hosts
                      WHERE worker <> the_worker AND session_host_is_gone(worker));
        UPDATE sessions SET state = 'lost', changed_at = now()
        WHERE state = 'open' AND worker = ANY (gone);
        DELETE FROM session_hosts WHERE worker = ANY (gone);
        UPDATE sessions SET state = 'expired', changed_at = now()
        WHERE state = 'paused' AND expires_at <= now();
        DELETE FROM sessions
        WHERE state IN ('expired', 'lost') AND changed_at < now() - interval '7 days';
        DELETE FROM checkpoints
        WHERE automatic AND taken_at < now() - interval '1 day' AND session_run NOT IN (
            SELECT opened_run FROM sessions
            WHERE state IN ('open', 'paused') OR changed_at > now() - interval '1 day');
    END IF;
    RETURN (SELECT count(*) FROM sessions WHERE state = 'paused');
END
$$;
