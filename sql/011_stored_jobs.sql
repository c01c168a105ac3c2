-- What any gateway needs in order to answer for a job that another has queued.

-- The job, where a protocol shows it before a worker has put it in the audit.
ALTER TABLE queued_jobs ADD COLUMN job bytea;
CREATE INDEX queued_jobs_stored ON queued_jobs (tenant, queued_at) WHERE job IS NOT NULL;

-- Jobs whose end is yet to be told to their senders. The address is in the job, and so is erased
-- with it. A gateway claims a try by putting `due_at` off, so one that dies loses only that try.
CREATE TABLE callbacks (
    tenant   text NOT NULL,
    id       text NOT NULL,
    tries    integer NOT NULL DEFAULT 0,
    added_at timestamptz NOT NULL DEFAULT now(),
    due_at   timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (tenant, id)
);
CREATE INDEX callbacks_due ON callbacks (due_at);

-- From its first run on, the audit has the job, so erasing and pruning need know of no other copy.
-- A refusal may have no agent_id, since its worker could not read the job.
CREATE FUNCTION drop_stored_job() RETURNS trigger LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    DELETE FROM queued_jobs WHERE tenant = NEW.tenant AND id = NEW.id AND job IS NOT NULL;
    RETURN NULL;
END
$$;

CREATE TRIGGER drop_stored_job AFTER INSERT ON code_executions FOR EACH ROW
WHEN (NEW.agent_id = 'judge0' OR NOT NEW.holds_id)
EXECUTE FUNCTION drop_stored_job();

-- How many count against the tenant's bound. Old ones do not, or jobs that the broker has lost
-- would shut their tenant out. Only a plain index scan learns to pass over deleted rows.
CREATE FUNCTION count_stored_jobs(the_tenant text) RETURNS bigint LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off AS $$
BEGIN
    RETURN (SELECT count(*) FROM queued_jobs
            WHERE tenant = the_tenant AND job IS NOT NULL AND senders <> '{}'
                AND queued_at > now() - interval '1 hour');
END
$$;

-- The sessions of /mcp. `name` is a hash of the session's id, and the name of its sandbox in
-- `sessions`. Once it has had that sandbox, the session ends with it.
CREATE TABLE mcp_sessions (
    tenant      text NOT NULL,
    name        text NOT NULL,
    agent       text,
    has_sandbox boolean NOT NULL DEFAULT false,
    began_at    timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (tenant, name)
);
CREATE INDEX mcp_sessions_began ON mcp_sessions (began_at);

-- The job that a session's request waits for, so that any gateway can cancel it. `request` is a
-- hash of the request's id. The session's next call deletes the rows of jobs that have finished.
CREATE TABLE mcp_calls (
    tenant       text NOT NULL,
    name         text NOT NULL,
    job_id       text NOT NULL,
    request      text NOT NULL,
    is_cancelled boolean NOT NULL DEFAULT false,
    PRIMARY KEY (tenant, name, job_id),
    FOREIGN KEY (tenant, name) REFERENCES mcp_sessions ON DELETE CASCADE
);
