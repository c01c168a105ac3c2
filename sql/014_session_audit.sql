-- What the audit says of forks and wakes, and what a replay must know of them.

ALTER TABLE code_executions
    -- For a session.open with `from`: that checkpoint's count of changes.
    ADD from_changes bigint,
    -- For a step whose result has `restored`: that, and the worker that had the session before.
    ADD restored text,
    ADD woke_from text,
    -- For a session's opening: the first of its deleted runs that may have changed the session.
    ADD first_pruned_run bigint;

-- The names of variables and files are content.
ALTER TABLE code_executions ALTER restored SET STATISTICS 0;

CREATE FUNCTION keep_restored_erased() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.restored := NULL;
    RETURN NEW;
END
$$;

CREATE TRIGGER keep_restored_erased BEFORE UPDATE ON code_executions FOR EACH ROW
WHEN (NEW.erased_at IS NOT NULL AND NEW.restored IS NOT NULL)
EXECUTE FUNCTION keep_restored_erased();

-- Without the mark, a replay would run the steps around the gap, and find false differences. A
-- prune by age has deleted the opening already, and so writes nothing here.
CREATE FUNCTION mark_gap_in_session() RETURNS trigger LANGUAGE plpgsql
SET enable_seqscan = off AS $$
BEGIN
    UPDATE code_executions SET first_pruned_run = OLD.run
    WHERE run = OLD.session_run AND coalesce(first_pruned_run > OLD.run, true);
    RETURN NULL;
END
$$;

CREATE TRIGGER mark_gap_in_session AFTER DELETE ON code_executions FOR EACH ROW
WHEN (OLD.session_run <> OLD.run AND op_may_change_session(OLD.op))
EXECUTE FUNCTION mark_gap_in_session();
