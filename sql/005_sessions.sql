-- Which worker holds each session, and why those that are gone have ended.

CREATE TABLE sessions (
    tenant     text NOT NULL,
    name       text NOT NULL,
    worker     text NOT NULL,
    -- open, expired or lost. One that is closed is deleted.
    state      text NOT NULL,
    opened_run bigint NOT NULL,
    changed_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (tenant, name)
);
CREATE INDEX sessions_worker ON sessions (worker) WHERE state = 'open';

-- How many sessions each worker will hold.
CREATE TABLE session_hosts (
    worker       text PRIMARY KEY,
    queue_prefix text NOT NULL,
    capacity     integer NOT NULL,
    -- When another worker first found its lock free.
    missed_at    timestamptz
);

-- A session cannot be run again as a job can, so a worker that has only lost its connection gets
-- time to take its lock again.
CREATE FUNCTION session_host_is_gone(name text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF NOT worker_is_gone(name) THEN
        RETURN false;
    END IF;
    UPDATE session_hosts SET missed_at = now() WHERE worker = (
        SELECT worker FROM session_hosts WHERE worker = name AND missed_at IS NULL
        FOR UPDATE SKIP LOCKED);
    RETURN NOT EXISTS (SELECT FROM session_hosts WHERE worker = name
                       AND coalesce(missed_at, now()) > now() - interval '3 seconds');
END
$$;

-- Returns opened, taken (another worker holds one of that name) or full (the tenant's limit).
CREATE FUNCTION open_session(
    the_tenant text, the_name text, the_worker text, the_run bigint, most bigint
) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(1, hashtext(the_tenant));
    UPDATE sessions SET state = 'lost', changed_at = now()
    WHERE tenant = the_tenant AND state = 'open' AND session_host_is_gone(worker);

    IF EXISTS (SELECT FROM sessions WHERE tenant = the_tenant AND name = the_name
               AND state = 'open' AND worker <> the_worker) THEN
        RETURN 'taken';
    END IF;
    IF (SELECT count(*) FROM sessions
        WHERE tenant = the_tenant AND name <> the_name AND state = 'open') >= most THEN
        RETURN 'full';
    END IF;
    INSERT INTO sessions VALUES (the_tenant, the_name, the_worker, 'open', the_run)
    ON CONFLICT (tenant, name) DO UPDATE
    SET worker = the_worker, state = 'open', opened_run = the_run, changed_at = now();
    UPDATE code_executions SET session_run = the_run WHERE run = the_run;
    RETURN 'opened';
END
$$;
