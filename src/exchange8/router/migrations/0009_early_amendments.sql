-- A bust or a correction that came before what it amends. It is booked when that comes.
CREATE TABLE early_amendment (
    env_id    text    NOT NULL,
    partition integer NOT NULL,
    order_id  text    NOT NULL,
    seq       integer NOT NULL,
    leg_seq   integer NOT NULL,
    exec_id   bytea   NOT NULL,
    amends    bytea   NOT NULL,
    kind      text    NOT NULL,
    quantity  bigint  NOT NULL,
    price     bigint  NOT NULL,
    leaves    bigint,
    PRIMARY KEY (env_id, order_id, seq)
);
CALL pg_temp.tenant_table('early_amendment', 'SELECT, INSERT');
