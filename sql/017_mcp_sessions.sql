-- What any gateway needs in order to serve an MCP session that another has begun.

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
