-- Indexes for a page of one tenant's runs under one filter. See worker/db/run_page.c.
--
-- With the others, a page would have to pass over other tenants' runs of that value, or over the
-- tenant's runs of other values. The collation is the cheapest to keep, and no statement can use
-- these without naming it, so the workers' plans stay as they are.
SELECT add_audit_index('code_executions_page_' || name, format(
    '((%1$I::text) COLLATE "C", tenant COLLATE "C", started_at, run) WHERE %1$I IS NOT NULL', name))
FROM unnest(ARRAY['status', 'language', 'verdict', 'user_id', 'agent_id', 'batch', 'task',
                  'session', 'session_run']) AS name;
