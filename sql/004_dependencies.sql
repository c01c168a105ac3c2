-- What a set of packages came to, so that every worker installs the same versions.
CREATE TABLE resolved_dependencies (
    -- The SHA-256 of the tenant, the image and the set.
    key         text PRIMARY KEY,
    -- A JSON array of exact versions.
    resolved    text NOT NULL,
    expires_at  timestamptz NOT NULL
);
CREATE INDEX resolved_dependencies_expiry ON resolved_dependencies (expires_at);
