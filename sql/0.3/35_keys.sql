-- Keys

COMMENT ON FUNCTION ced.deduplicate IS 'removes the copies of each row, and returns how many; fails if rows of one series and time differ';
