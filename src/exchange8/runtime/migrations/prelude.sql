-- Runs before the migrations, which call it for each table that they create.
-- The schema being migrated is the only one on the search path.

CREATE OR REPLACE PROCEDURE pg_temp.tenant_table(name regclass, privileges text)
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY', name);
    -- Once a transaction has set it locally, the setting reads as empty rather than as missing.
    EXECUTE format(
        $policy$CREATE POLICY tenant ON %s
            USING (env_id = nullif(current_setting('exchange8.env_id', true), ''))$policy$,
        name
    );
    EXECUTE format(
        'GRANT %s ON %s TO %I', privileges, name, 'exchange8_' || current_schema() || '_service'
    );
END
$$;
