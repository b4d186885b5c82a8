-- Keys

CREATE FUNCTION ced.deduplicate(relation regclass) RETURNS bigint
AS 'MODULE_PATHNAME', 'ced_deduplicate' LANGUAGE C STRICT;
COMMENT ON FUNCTION ced.deduplicate IS 'leaves one row for each series and time, and returns how many it removed';

