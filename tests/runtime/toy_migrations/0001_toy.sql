CREATE TABLE tally (
    env_id    text    NOT NULL,
    partition integer NOT NULL,
    name      text    NOT NULL,
    total     bigint  NOT NULL CHECK (total >= 0),
    state     text    NOT NULL,
    PRIMARY KEY (env_id, partition, name)
);
CREATE INDEX ON tally (env_id, partition) WHERE state IN ('open');
CALL pg_temp.tenant_table('tally', 'SELECT, INSERT, UPDATE');

CREATE TABLE entry (
    env_id    text    NOT NULL,
    partition integer NOT NULL,
    name      text    NOT NULL,
    ref       text    NOT NULL,
    amount    integer NOT NULL,
    detail    json,
    raw       bytea   NOT NULL,
    PRIMARY KEY (env_id, partition, name, ref)
);
CALL pg_temp.tenant_table('entry', 'SELECT, INSERT');

CREATE TABLE setting (
    env_id    text    NOT NULL,
    partition integer NOT NULL,
    name      text    NOT NULL,
    words     text[]  NOT NULL,
    PRIMARY KEY (env_id, partition, name)
);
CALL pg_temp.tenant_table('setting', 'SELECT, INSERT, UPDATE');
