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
