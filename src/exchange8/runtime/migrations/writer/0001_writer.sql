-- What every authority has. It is installed in each one's schema.

CREATE TABLE writer (
    env_id      text        NOT NULL,
    partition   integer     NOT NULL,
    epoch       bigint      NOT NULL,
    batch       bigint      NOT NULL DEFAULT 0,
    outbox_seq  bigint      NOT NULL DEFAULT 0,
    audit_seq   bigint      NOT NULL DEFAULT 0,
    audit_hash  bytea       NOT NULL DEFAULT '',
    holder      text        NOT NULL,
    lease_until timestamptz NOT NULL,
    PRIMARY KEY (env_id, partition)
) WITH (fillfactor = 20);
CALL pg_temp.tenant_table('writer', 'SELECT, INSERT, UPDATE');

CREATE TABLE outbox (
    env_id         text    NOT NULL,
    partition      integer NOT NULL,
    seq            bigint  NOT NULL,
    stream_family  text    NOT NULL,
    event_type     text    NOT NULL,
    schema_version integer NOT NULL,
    correlation_id text    NOT NULL,
    causation_id   text    NOT NULL,
    time_ns        bigint  NOT NULL,
    payload        json    NOT NULL,
    PRIMARY KEY (env_id, partition, seq)
);
CALL pg_temp.tenant_table('outbox', 'SELECT, INSERT');

DO $$ BEGIN EXECUTE format('GRANT USAGE ON SCHEMA %I TO exchange8_relay', current_schema()); END $$;
GRANT SELECT ON outbox TO exchange8_relay;

CREATE TABLE inbox_cursor (
    env_id    text    NOT NULL,
    partition integer NOT NULL,
    source    text    NOT NULL,
    seq       bigint  NOT NULL,
    PRIMARY KEY (env_id, partition, source)
);
CALL pg_temp.tenant_table('inbox_cursor', 'SELECT, INSERT, UPDATE');

CREATE TABLE audit_journal (
    env_id    text    NOT NULL,
    partition integer NOT NULL,
    seq       bigint  NOT NULL,
    time_ns   bigint  NOT NULL,
    entry     bytea   NOT NULL,
    hash      bytea   NOT NULL,
    PRIMARY KEY (env_id, partition, seq)
);
CALL pg_temp.tenant_table('audit_journal', 'SELECT, INSERT');

CREATE TABLE break (
    env_id    text    NOT NULL,
    partition integer NOT NULL,
    kind      text    NOT NULL,
    subject   text    NOT NULL,
    detail    text    NOT NULL,
    opened_ns bigint  NOT NULL,
    order_id  text,
    evidence  bytea   NOT NULL,
    PRIMARY KEY (env_id, partition, kind, subject)
);
CREATE INDEX ON break (env_id, opened_ns);
CALL pg_temp.tenant_table('break', 'SELECT, INSERT');

CREATE TABLE break_resolution (
    env_id      text    NOT NULL,
    partition   integer NOT NULL,
    kind        text    NOT NULL,
    subject     text    NOT NULL,
    actor       text    NOT NULL,
    note        text    NOT NULL,
    resolved_ns bigint  NOT NULL,
    PRIMARY KEY (env_id, partition, kind, subject)
);
CALL pg_temp.tenant_table('break_resolution', 'SELECT, INSERT');
