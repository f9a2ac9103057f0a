-- The commands that wait for a book, before the latest few, which are in its placement.
CREATE TABLE parked_page (
    env_id    text    NOT NULL,
    partition integer NOT NULL,
    symbol    text    NOT NULL,
    page      integer NOT NULL,
    commands  json    NOT NULL,
    PRIMARY KEY (env_id, partition, symbol, page)
);
CALL pg_temp.tenant_table('parked_page', 'SELECT, INSERT, UPDATE');
