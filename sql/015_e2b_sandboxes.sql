-- The sandboxes of E2B's SDK. One that runs is a session, and one that is paused is a snapshot.
--
-- A row names its session or snapshot before the step that makes it is sent, and no name is used
-- twice. Once the row stops naming one, it is a leftover, which gateways remove. So a step that
-- comes late, or whose gateway has died, can neither harm a sandbox nor leak.

CREATE TABLE e2b_sandboxes (
    -- No column holds an id or a token: see worker/gateway/api/e2b/identity.h.
    name         text PRIMARY KEY,
    key_mark     text,
    sealed_id    bytea NOT NULL,
    tenant       text NOT NULL,
    queue_prefix text NOT NULL,
    -- starting and running have a session, and paused has a snapshot. pausing and resuming have both.
    state        text NOT NULL DEFAULT 'starting',
    session      text,
    snapshot     text,
    names_used   integer NOT NULL DEFAULT 0,
    -- The open of its latest session, and the limits that this got.
    opened_run   bigint,
    limits       jsonb,
    template     text NOT NULL,
    metadata     jsonb NOT NULL,
    timeout_s    integer NOT NULL,
    auto_pause   boolean NOT NULL,
    auto_resume  boolean NOT NULL,
    retention_s  bigint,
    -- Hashes of the Idempotency-Key that made it, if any, and of that request.
    retry_key    text,
    request_hash text,
    started_at   timestamptz(3) NOT NULL DEFAULT now(),
    -- When it stops running, or did.
    end_at       timestamptz NOT NULL DEFAULT now(),
    -- When a sweep is next to look at it.
    due_at       timestamptz NOT NULL
);
CREATE INDEX e2b_sandboxes_listed ON e2b_sandboxes (tenant, started_at, name);
CREATE INDEX e2b_sandboxes_due ON e2b_sandboxes (due_at);
CREATE INDEX e2b_sandboxes_pausing ON e2b_sandboxes (session) WHERE state = 'pausing';
CREATE UNIQUE INDEX e2b_sandboxes_retry ON e2b_sandboxes (tenant, retry_key)
    WHERE retry_key IS NOT NULL;
-- ANALYZE would copy samples into pg_statistic, where erasing cannot reach them.
ALTER TABLE e2b_sandboxes ALTER metadata SET STATISTICS 0;

CREATE TABLE e2b_leftovers (
    name         text NOT NULL,
    is_snapshot  boolean NOT NULL,
    tenant       text NOT NULL,
    queue_prefix text NOT NULL,
    left_at      timestamptz NOT NULL DEFAULT now(),
    due_at       timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (name, is_snapshot)
);
CREATE INDEX e2b_leftovers_due ON e2b_leftovers (due_at);

CREATE FUNCTION e2b_note_leftovers() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO e2b_leftovers (name, is_snapshot, tenant, queue_prefix)
    SELECT was, is_snapshot, OLD.tenant, OLD.queue_prefix
    FROM (VALUES (OLD.session, NEW.session, false), (OLD.snapshot, NEW.snapshot, true))
        AS named (was, remains, is_snapshot)
    WHERE was IS NOT NULL AND was IS DISTINCT FROM remains;
    RETURN NULL;
END
$$;

CREATE TRIGGER e2b_note_leftovers AFTER DELETE OR UPDATE OF session, snapshot ON e2b_sandboxes
FOR EACH ROW EXECUTE FUNCTION e2b_note_leftovers();

-- Twice the deadline that gateways give to the steps that make a session or a snapshot.
CREATE FUNCTION e2b_step_time() RETURNS interval LANGUAGE sql IMMUTABLE
AS $$ SELECT interval '10 minutes' $$;

-- What a sandbox is

-- NULL unless its session is alive.
CREATE FUNCTION e2b_session_end(s e2b_sandboxes) RETURNS timestamptz LANGUAGE sql STABLE AS $$
    SELECT ends_at FROM sessions WHERE tenant = s.tenant AND name = s.session
    AND (state = 'open' OR (state = 'paused' AND expires_at > now()))
$$;

CREATE FUNCTION e2b_is_stored(s e2b_sandboxes) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT EXISTS (SELECT FROM checkpoints WHERE tenant = s.tenant AND name = s.snapshot)
$$;

-- For one that is paused. Until it is stored, it lasts only as long as its session.
CREATE FUNCTION e2b_expiry(s e2b_sandboxes) RETURNS timestamptz LANGUAGE sql STABLE AS $$
    SELECT least(s.end_at + s.retention_s * interval '1 second', CASE
        WHEN e2b_is_stored(s) THEN 'infinity'
        WHEN s.state = 'resuming' THEN '-infinity'
        ELSE coalesce(e2b_session_end(s), '-infinity') END)
$$;

-- starting, running, paused or dead, though no sweep may have noted that yet.
CREATE FUNCTION e2b_state(s e2b_sandboxes) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN CASE
        WHEN s.state = 'starting' THEN CASE WHEN s.due_at > now() THEN 'starting' ELSE 'dead' END
        WHEN s.state = 'running' AND s.end_at > now() THEN
            CASE WHEN e2b_session_end(s) IS NULL THEN 'dead' ELSE 'running' END
        WHEN s.state = 'running' AND NOT s.auto_pause THEN 'dead'
        WHEN e2b_expiry(s) > now() THEN 'paused'
        ELSE 'dead' END;
END
$$;

-- Its session ends at sessions.max_age_s, so one that is to be paused stops a little before that.
CREATE FUNCTION e2b_end_in(s e2b_sandboxes, seconds bigint) RETURNS timestamptz
LANGUAGE sql STABLE AS $$
    SELECT least(now() + seconds * interval '1 second', (
        SELECT ends_at - s.auto_pause::integer * least(idle_timeout_s / 4, 300) * interval '1 second'
        FROM sessions WHERE tenant = s.tenant AND name = s.session))
$$;

-- Changes. Each takes a row that is locked and not dead, and gives its new form, or NULL to refuse.

CREATE FUNCTION e2b_run(s e2b_sandboxes, end_at timestamptz) RETURNS e2b_sandboxes
LANGUAGE plpgsql AS $$
BEGIN
    s.state := 'running';
    s.snapshot := NULL;
    s.end_at := end_at;
    s.due_at := end_at;
    RETURN s;
END
$$;

CREATE FUNCTION e2b_rest(s e2b_sandboxes) RETURNS e2b_sandboxes LANGUAGE plpgsql AS $$
BEGIN
    s.state := 'paused';
    s.session := NULL;
    s.end_at := least(s.end_at, now());
    -- Its snapshot may be deleted at any time.
    s.due_at := least(e2b_expiry(s), now() + interval '1 hour');
    RETURN s;
END
$$;

CREATE FUNCTION e2b_opened(s e2b_sandboxes, the_session text, seconds bigint) RETURNS e2b_sandboxes
LANGUAGE plpgsql AS $$
BEGIN
    IF s.session IS DISTINCT FROM the_session OR s.state = 'pausing' OR e2b_session_end(s) IS NULL
    THEN
        RETURN NULL;
    ELSIF s.state = 'running' THEN
        RETURN e2b_run(s, greatest(s.end_at, e2b_end_in(s, seconds)));
    END IF;
    SELECT opened_run, coalesce(limits, s.limits) INTO s.opened_run, s.limits
    FROM sessions LEFT JOIN code_executions ON run = opened_run
    WHERE sessions.tenant = s.tenant AND name = s.session;
    RETURN e2b_run(s, e2b_end_in(s, seconds));
END
$$;

CREATE FUNCTION e2b_begin_pause(s e2b_sandboxes) RETURNS e2b_sandboxes LANGUAGE plpgsql AS $$
BEGIN
    s.state := 'pausing';
    s.names_used := s.names_used + 1;
    s.snapshot := s.name || '.' || s.names_used;
    -- A sweep then takes the work over.
    s.due_at := now() + interval '30 seconds';
    RETURN s;
END
$$;

-- Calls off a pause that is not stored yet, unless the session is too old to go on.
CREATE FUNCTION e2b_connect(s e2b_sandboxes, seconds bigint) RETURNS e2b_sandboxes
LANGUAGE plpgsql AS $$
DECLARE
    end_at timestamptz := greatest(s.end_at, e2b_end_in(s, seconds));
BEGIN
    IF s.state IN ('running', 'pausing') AND (end_at > now() OR NOT s.auto_pause) THEN
        RETURN e2b_run(s, end_at);
    ELSIF s.state = 'running' THEN
        RETURN e2b_begin_pause(s);
    ELSIF s.state = 'paused' THEN
        s.state := 'resuming';
        s.names_used := s.names_used + 1;
        s.session := s.name || '.' || s.names_used;
        s.due_at := now() + e2b_step_time();
    END IF;
    RETURN s;
END
$$;

-- The snapshot for the forks is a leftover from the start, but is not due while they may need it.
CREATE FUNCTION e2b_begin_fork(s e2b_sandboxes) RETURNS e2b_sandboxes LANGUAGE plpgsql AS $$
BEGIN
    s.names_used := s.names_used + 1;
    INSERT INTO e2b_leftovers VALUES (
        s.name || '.' || s.names_used, true, s.tenant, s.queue_prefix, now(),
        now() + 6 * e2b_step_time());
    RETURN s;
END
$$;

CREATE FUNCTION e2b_retain(s e2b_sandboxes, seconds bigint) RETURNS e2b_sandboxes
LANGUAGE plpgsql AS $$
BEGIN
    s.retention_s := nullif(seconds, 0);
    RETURN CASE WHEN s.state = 'paused' THEN e2b_rest(s) ELSE s END;
END
$$;

CREATE FUNCTION e2b_store(s e2b_sandboxes) RETURNS void LANGUAGE sql AS $$
    UPDATE e2b_sandboxes
    SET (state, session, snapshot, names_used, opened_run, limits, retention_s, end_at, due_at)
        = (s.state, s.session, s.snapshot, s.names_used, s.opened_run, s.limits, s.retention_s,
           s.end_at, s.due_at)
    WHERE name = s.name
$$;

-- Gives the row as it is afterwards, or none if the sandbox was dead. worker/db/e2b_sandboxes.h
-- explains the changes.
CREATE FUNCTION e2b_change(change text, the_tenant text, the_name text, subject text, seconds bigint)
RETURNS TABLE (was_made boolean, s e2b_sandboxes) LANGUAGE plpgsql AS $$
DECLARE
    changed e2b_sandboxes;
    runs boolean;
BEGIN
    SELECT * INTO s FROM e2b_sandboxes WHERE name = the_name AND tenant = the_tenant FOR UPDATE;
    IF NOT FOUND OR e2b_state(s) = 'dead' THEN
        RETURN;
    ELSIF s.state = 'pausing' AND e2b_is_stored(s) THEN
        s := e2b_rest(s);
        PERFORM e2b_store(s);
    END IF;
    runs := e2b_state(s) = 'running';
    changed := CASE
        WHEN change = 'opened' THEN e2b_opened(s, subject, seconds)
        WHEN change = 'connect' THEN e2b_connect(s, seconds)
        WHEN change = 'retain' THEN e2b_retain(s, seconds)
        WHEN change = 'timeout' AND runs THEN e2b_run(s, e2b_end_in(s, seconds))
        WHEN change = 'fork' AND runs THEN e2b_begin_fork(s)
        WHEN change = 'pause' AND runs THEN e2b_begin_pause(s)
        WHEN change = 'not_paused' AND s.state = 'pausing' AND s.snapshot = subject
            THEN e2b_connect(s, 0)
        WHEN change = 'not_opened' AND s.state = 'resuming' AND s.session = subject
            THEN e2b_rest(s) END;
    was_made := changed.name IS NOT NULL;
    IF was_made THEN
        s := changed;
        PERFORM e2b_store(s);
    ELSIF change = 'kill' OR (change = 'not_opened' AND s.state = 'starting') THEN
        DELETE FROM e2b_sandboxes WHERE name = the_name;
        was_made := true;
    END IF;
    RETURN NEXT;
END
$$;

-- Sweeps. Each gives the steps that its gateway is to send. Another sweep gives them again, each
-- time after twice as long, until they have had their effect.

CREATE FUNCTION e2b_next_try(since timestamptz) RETURNS timestamptz LANGUAGE sql STABLE AS $$
    SELECT now() + least(greatest(now() - since, interval '10 seconds'), interval '1 hour')
$$;

CREATE FUNCTION e2b_sweep_sandboxes(prefix text, most integer)
RETURNS TABLE (op text, the_tenant text, the_session text, the_snapshot text)
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    s e2b_sandboxes;
BEGIN
    FOR s IN SELECT * FROM e2b_sandboxes AS due WHERE queue_prefix = prefix
        AND (due_at <= now() OR (state = 'pausing' AND e2b_is_stored(due)))
        LIMIT most FOR UPDATE SKIP LOCKED
    LOOP
        IF e2b_state(s) = 'dead' THEN
            DELETE FROM e2b_sandboxes WHERE name = s.name;
            CONTINUE;
        ELSIF e2b_is_stored(s) THEN
            PERFORM e2b_store(e2b_rest(s));
            CONTINUE;
        ELSIF s.state = 'running' THEN
            s := e2b_begin_pause(s);
        ELSE
            -- It may be that no snapshot can be taken, as over the quota. This frees the container.
            RETURN QUERY SELECT 'session.pause', tenant, name, NULL FROM sessions
                WHERE tenant = s.tenant AND name = s.session AND state = 'open';
        END IF;
        s.end_at := least(s.end_at, now());
        s.due_at := e2b_next_try(s.end_at);
        PERFORM e2b_store(s);
        RETURN QUERY SELECT 'session.snapshot', s.tenant, s.session, s.snapshot;
    END LOOP;
END
$$;

CREATE FUNCTION e2b_sweep_leftovers(prefix text, most integer)
RETURNS TABLE (op text, the_tenant text, the_session text, the_snapshot text)
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    l e2b_leftovers;
BEGIN
    FOR l IN SELECT * FROM e2b_leftovers WHERE queue_prefix = prefix AND due_at <= now()
        ORDER BY due_at LIMIT most FOR UPDATE SKIP LOCKED
    LOOP
        IF l.is_snapshot THEN
            DELETE FROM checkpoints WHERE tenant = l.tenant AND name = l.name;
        ELSE
            RETURN QUERY SELECT 'session.close', tenant, name, NULL FROM sessions
                WHERE tenant = l.tenant AND name = l.name AND state IN ('open', 'paused');
        END IF;
        -- Until then, a step that is under way may yet make it.
        IF FOUND OR l.left_at + e2b_step_time() > now() THEN
            UPDATE e2b_leftovers SET due_at = e2b_next_try(left_at)
            WHERE name = l.name AND is_snapshot = l.is_snapshot;
        ELSE
            DELETE FROM e2b_leftovers WHERE name = l.name AND is_snapshot = l.is_snapshot;
        END IF;
    END LOOP;
END
$$;

-- A close or a snapshot would wait for these.
CREATE FUNCTION e2b_unwanted_turns(most integer) RETURNS TABLE (the_tenant text, the_id text)
LANGUAGE sql SET enable_seqscan = off SET jit = off AS $$
    SELECT tenant, id FROM code_executions AS turn
    WHERE status = 'running' AND op = 'run' AND session LIKE 'e2b:%' AND (
        EXISTS (SELECT FROM e2b_leftovers
                WHERE name = turn.session AND tenant = turn.tenant AND NOT is_snapshot)
        OR EXISTS (SELECT FROM e2b_sandboxes
                   WHERE session = turn.session AND tenant = turn.tenant AND state = 'pausing'))
    LIMIT most
$$;

-- Erasing. The metadata is the `context` of a sandbox's opens, and is erased with theirs.

CREATE FUNCTION e2b_clear_metadata(the_tenant text, the_session text) RETURNS void LANGUAGE sql AS $$
    UPDATE e2b_sandboxes SET metadata = '{}', request_hash = NULL
    WHERE name = split_part(the_session, '.', 1) AND tenant = the_tenant
$$;

CREATE FUNCTION e2b_note_erased_open() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM e2b_clear_metadata(OLD.tenant, OLD.session);
    RETURN NULL;
END
$$;

CREATE TRIGGER e2b_note_erased_open AFTER UPDATE OF erased_at ON code_executions
FOR EACH ROW WHEN (OLD.op = 'session.open' AND OLD.session LIKE 'e2b:%')
EXECUTE FUNCTION e2b_note_erased_open();

-- The latest opens that the audit no longer has, as far as their sandboxes tell of them.
CREATE FUNCTION pruned_runs_of_sandboxes() RETURNS SETOF code_executions LANGUAGE sql STABLE AS $$
    SELECT held.* FROM e2b_sandboxes AS s, unnest(ARRAY[s.name, s.session]) AS known (session),
        jsonb_populate_record(NULL::code_executions, jsonb_build_object(
            'run', s.opened_run, 'tenant', s.tenant, 'session', known.session,
            'user_id', s.metadata -> 'user_id', 'agent_id', s.metadata -> 'agent_id',
            'started_at', s.started_at)) AS held
    WHERE s.opened_run IS NOT NULL AND known.session IS NOT NULL
        AND NOT EXISTS (SELECT FROM code_executions AS e WHERE e.run = s.opened_run)
$$;
