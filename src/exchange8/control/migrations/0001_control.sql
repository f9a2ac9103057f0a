CREATE TABLE environment (
    env_id     text        PRIMARY KEY,
    created_at timestamptz NOT NULL DEFAULT now()
);
CALL pg_temp.tenant_table('environment', 'SELECT, INSERT');

CREATE TABLE config_version (
    env_id     text        NOT NULL REFERENCES environment,
    version    integer     NOT NULL,
    document   json        NOT NULL,
    changes    text[]      NOT NULL,
    actor      text        NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (env_id, version)
);
CALL pg_temp.tenant_table('config_version', 'SELECT, INSERT');

-- Two environments on one CompID pair would each take the other's fills for its own.
CREATE TABLE comp_id_pair (
    env_id  text NOT NULL REFERENCES environment,
    session text PRIMARY KEY
);
CALL pg_temp.tenant_table('comp_id_pair', 'SELECT, INSERT');
