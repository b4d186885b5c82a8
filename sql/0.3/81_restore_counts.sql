
-- See src/rollup/restore_counts.c, which relies on the order of the columns.

CREATE TABLE ced.expected (
    rollup regclass NOT NULL,
    relation regclass NOT NULL,
    rows bigint NOT NULL,
    outcome "char" NOT NULL
) WITH (vacuum_truncate = off);
CREATE INDEX expected_index ON ced.expected (rollup);
COMMENT ON TABLE ced.expected IS 'internal: whether a restore brought the rows that a rollup''s definition describes';
