-- Finding, and erasing, what the audit holds.

CREATE INDEX code_executions_replays ON code_executions (replay_of) WHERE replay_of IS NOT NULL;

-- ANALYZE would copy samples of the content into pg_statistic, where erasing cannot reach them.
ALTER TABLE code_executions
    ALTER code_preview SET STATISTICS 0,
    ALTER stdout_preview SET STATISTICS 0,
    ALTER stderr_preview SET STATISTICS 0,
    ALTER job SET STATISTICS 0,
    ALTER result SET STATISTICS 0;

-- These runs and all that hold their content: other attempts at the same job, replays, and the
-- steps of a session that one of them opened.
CREATE FUNCTION runs_sharing_content(runs bigint[]) RETURNS bigint[] LANGUAGE sql STABLE
SET enable_seqscan = off SET jit = off AS $$
    WITH RECURSIVE sharing (run) AS (
        SELECT unnest(runs)
        UNION
        SELECT other.run
        FROM sharing JOIN code_executions AS known USING (run), LATERAL (
            SELECT run, tenant FROM code_executions
            WHERE id = known.id AND code_hash IS NOT DISTINCT FROM known.code_hash
                AND user_id IS NOT DISTINCT FROM known.user_id
            UNION ALL
            SELECT run, tenant FROM code_executions WHERE replay_of = known.run
            UNION ALL
            SELECT run, tenant FROM code_executions WHERE session_run = known.run
            OFFSET 0 -- Keeps these as look-ups for each row, whatever the planner estimates.
        ) AS other
        WHERE other.tenant = known.tenant
    )
    SELECT array_agg(run) FROM sharing
$$;

-- Returns how many runs lost their content. It goes round until nothing is left, because a replay
-- may be committed while this waits for the lock on its original.
CREATE FUNCTION erase_runs(runs bigint[]) RETURNS bigint LANGUAGE plpgsql
SET enable_seqscan = off SET jit = off AS $$
DECLARE
    sharing bigint[];
    changed bigint;
    total bigint := 0;
BEGIN
    LOOP
        sharing := runs_sharing_content(runs);
        UPDATE code_executions
        SET erased_at = now(), code_preview = NULL, stdout_preview = NULL, stderr_preview = NULL,
            job = NULL, result = NULL
        WHERE run = ANY (sharing) AND erased_at IS NULL;
        GET DIAGNOSTICS changed = ROW_COUNT;
        EXIT WHEN changed = 0;
        total := total + changed;
    END LOOP;
    RETURN total;
END
$$;

-- Erased content can arrive again: in a replay that was still queued, in a job that is sent once
-- more, or in the next attempt after a worker's death. Such a row is erased from the start.
CREATE FUNCTION keep_erased() RETURNS trigger LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    IF NEW.replay_of IS NOT NULL THEN
        SELECT erased_at INTO NEW.erased_at FROM code_executions
        WHERE run = NEW.replay_of AND tenant = NEW.tenant FOR SHARE;
        -- Any sender can set replay_of, which must not be a way to run code with no record of it.
        IF NEW.erased_at IS NOT NULL AND NEW.holds_id THEN
            INSERT INTO cancellations (tenant, id) VALUES (NEW.tenant, NEW.id)
            ON CONFLICT DO NOTHING;
        END IF;
    END IF;

    IF NEW.erased_at IS NULL AND NEW.error_code = 'result_erased' THEN
        NEW.erased_at := now();
    ELSIF NEW.erased_at IS NULL AND NEW.attempt > 1 THEN
        SELECT erased_at INTO NEW.erased_at FROM code_executions
        WHERE id = NEW.id AND tenant = NEW.tenant AND attempt = NEW.attempt - 1
            AND fingerprint = NEW.fingerprint AND status IN ('abandoned', 'interrupted')
        FOR SHARE;
    END IF;

    IF NEW.erased_at IS NOT NULL THEN
        NEW.code_preview := NULL;
        NEW.job := NULL;
        NEW.result := NULL;
    END IF;
    RETURN NEW;
END
$$;

CREATE TRIGGER keep_erased BEFORE INSERT ON code_executions FOR EACH ROW
WHEN (NEW.replay_of IS NOT NULL OR NEW.attempt > 1 OR NEW.error_code = 'result_erased')
EXECUTE FUNCTION keep_erased();
