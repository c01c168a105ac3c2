-- The sandboxes of E2B's SDK. No column holds an id or a token.

CREATE TABLE e2b_sandboxes (
    name      text PRIMARY KEY,
    tenant    text NOT NULL,
    key_name  text,
    sealed_id bytea NOT NULL
);
