-- A bust can put shares back in the venue's book, which matters once its trade has closed the leg.
ALTER TABLE early_amendment ADD COLUMN leaves bigint;
