-- A cloud keeps the pieces of an upload in a file, for an archive as for the cache.
DROP TABLE ced.piece;

-- Release 0.2 could free segments and go on charging for them.  The sum is that of fleet/archives.c.
DO $$
DECLARE
    ids oid[];
    charges bigint[];
BEGIN
    SELECT array_agg(a.id), array_agg(held.charge) INTO ids, charges
    FROM ced.archive AS a,
        LATERAL (SELECT 4096 + coalesce(sum(s.size + CASE WHEN s.file_xid > 1 THEN 4096 ELSE 200 END
                                            + CASE WHEN s.deleted IS NULL THEN 0 ELSE s.rows / 8 END), 0)
                 FROM ced.archived AS s WHERE s.archive = a.id) AS held (charge)
    WHERE a.charged > held.charge;
    IF ids IS NOT NULL THEN
        -- A publication of all tables allows no UPDATE without an identity.
        ALTER TABLE ced.archive REPLICA IDENTITY FULL;
        UPDATE ced.archive SET charged = charges[array_position(ids, id)] WHERE id = ANY (ids);
        ALTER TABLE ced.archive REPLICA IDENTITY DEFAULT;
    END IF;
END
$$;
