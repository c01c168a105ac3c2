-- The audit record, and the claims that give each id one standing result.

-- Names this database's workers on an engine that they may share with others.
CREATE TABLE deployment (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid()
);
INSERT INTO deployment DEFAULT VALUES;

CREATE TABLE workers (
    name         text PRIMARY KEY,
    queue_prefix text NOT NULL,
    version      text NOT NULL,
    state        text NOT NULL,
    slots        integer NOT NULL,
    busy_slots   integer NOT NULL,
    containers   integer NOT NULL,
    started_at   timestamptz NOT NULL DEFAULT now(),
    seen_at      timestamptz NOT NULL DEFAULT now()
);

-- A row an attempt.
CREATE TABLE code_executions (
    run            bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant         text NOT NULL,
    id             text NOT NULL,
    attempt        integer NOT NULL DEFAULT 1,
    -- A result's status, or: running, abandoned (its worker died), interrupted (tried again).
    status         text NOT NULL,
    -- This row is the claim on the id, or its standing result.
    holds_id       boolean NOT NULL,
    fingerprint    text,
    worker         text NOT NULL,
    -- Which of that worker's deliveries made the claim.
    delivery       bigint,
    started_at     timestamptz NOT NULL DEFAULT now(),
    finished_at    timestamptz,
    language       text,
    image          text,
    limits         jsonb,
    user_id        text,
    agent_id       text,
    code_hash      text,
    replay_of      bigint,
    -- For a session's steps: which, its name, and the run that opened it.
    op             text,
    session        text,
    session_run    bigint,
    exit_code      integer,
    error_code     text,
    wall_ms        bigint,
    cpu_ms         bigint,
    memory_peak_kb bigint,
    -- The content, which erasing clears. Bytes, because jsonb refuses some JSON and alters more.
    erased_at      timestamptz,
    code_preview   text,
    stdout_preview text,
    stderr_preview text,
    job            bytea,
    result         bytea
);

CREATE UNIQUE INDEX code_executions_claim ON code_executions (tenant, id) WHERE holds_id;
CREATE INDEX code_executions_id ON code_executions (id);
CREATE INDEX code_executions_time ON code_executions (started_at, run);
CREATE INDEX code_executions_status ON code_executions (status, started_at, run);
CREATE INDEX code_executions_language ON code_executions (language, started_at, run);
CREATE INDEX code_executions_tenant ON code_executions (tenant, started_at, run);
CREATE INDEX code_executions_user ON code_executions (user_id, started_at, run)
    WHERE user_id IS NOT NULL;
CREATE INDEX code_executions_agent ON code_executions (agent_id, started_at, run)
    WHERE agent_id IS NOT NULL;

CREATE INDEX code_executions_session ON code_executions (session, started_at, run)
    WHERE session IS NOT NULL;
CREATE INDEX code_executions_session_run ON code_executions (session_run, run)
    WHERE session_run IS NOT NULL;

CREATE TABLE cancellations (
    tenant       text NOT NULL,
    id           text NOT NULL,
    requested_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (tenant, id)
);

-- A worker holds the advisory lock on its name while it lives.
CREATE FUNCTION worker_is_alive(name text) RETURNS boolean LANGUAGE sql AS $$
    SELECT NOT pg_try_advisory_xact_lock_shared(hashtextextended(name, 0))
$$;

-- For clearing up, which can wait: after a restart, living workers need a moment to lock again.
CREATE FUNCTION worker_is_gone(name text) RETURNS boolean LANGUAGE sql AS $$
    SELECT NOT worker_is_alive(name) AND pg_postmaster_start_time() < now() - interval '10 seconds'
$$;

-- The verdict is claimed, cancelled (claimed, but not to be run), stored, busy or conflict.
-- Calling it again for the same delivery finds the same claim, in case an answer was lost.
CREATE FUNCTION claim_job(
    the_tenant text, the_id text, the_worker text, the_language text, the_user text,
    the_agent text, the_code_hash text, the_code_preview text, the_job bytea,
    the_fingerprint text, the_delivery bigint, the_limits jsonb, the_replay_of bigint,
    the_op text, the_session text, the_session_run bigint,
    OUT verdict text, OUT the_run bigint, OUT stored bytea
) LANGUAGE plpgsql
-- Plans are cached, and one made while the table is small must still suit it when it is large.
SET enable_seqscan = off AS $$
DECLARE
    holder record;
BEGIN
    SELECT run, status, fingerprint, worker, delivery, result INTO holder
    FROM code_executions WHERE tenant = the_tenant AND id = the_id AND holds_id;

    IF NOT FOUND THEN
        NULL;
    ELSIF holder.fingerprint <> the_fingerprint THEN
        verdict := 'conflict';
        RETURN;
    ELSIF holder.status <> 'running' THEN
        verdict := 'stored';
        stored := holder.result;
        RETURN;
    ELSIF holder.worker = the_worker AND holder.delivery = the_delivery THEN
        the_run := holder.run;
    ELSIF holder.worker = the_worker OR worker_is_alive(holder.worker) THEN
        verdict := 'busy';
        RETURN;
    ELSE
        UPDATE code_executions SET status = 'abandoned', holds_id = false, finished_at = now()
        WHERE run = holder.run AND finished_at IS NULL;
    END IF;

    IF the_run IS NULL THEN
        INSERT INTO code_executions (
            tenant, id, attempt, status, holds_id, fingerprint, worker, delivery, language, limits,
            user_id, agent_id, code_hash, replay_of, code_preview, job, op, session, session_run)
        VALUES (
            the_tenant, the_id,
            1 + (SELECT count(*) FILTER (WHERE tenant = the_tenant AND fingerprint IS NOT NULL)
                 FROM code_executions WHERE id = the_id),
            'running', true, the_fingerprint, the_worker, the_delivery, the_language, the_limits,
            the_user, the_agent, the_code_hash, the_replay_of, the_code_preview, the_job,
            the_op, the_session, the_session_run)
        ON CONFLICT (tenant, id) WHERE holds_id DO NOTHING
        RETURNING run INTO the_run;
    END IF;

    verdict := CASE
        WHEN the_run IS NULL THEN 'busy'
        WHEN EXISTS (SELECT FROM cancellations WHERE tenant = the_tenant AND id = the_id)
            THEN 'cancelled'
        ELSE 'claimed' END;
END
$$;
