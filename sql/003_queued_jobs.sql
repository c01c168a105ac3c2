-- Ids that a gateway has queued, so that it can tell a waiting job from an unknown one.
-- Each gateway prunes the table once a minute: a row goes when its job has a result in
-- code_executions, or after 14 days.
CREATE TABLE queued_jobs (
    tenant    text NOT NULL,
    id        text NOT NULL,
    queued_at timestamptz NOT NULL,
    PRIMARY KEY (tenant, id)
);
