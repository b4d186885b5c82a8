
-- Privileges.  ALTER DEFAULT PRIVILEGES must not have opened the new tables and views.
-- What the user has granted on those of release 0.1 stays.

DO $$
DECLARE
    relation regclass;
    is_view boolean;
    grantee text;
BEGIN
    FOR relation, is_view, grantee IN
        SELECT DISTINCT c.oid, c.relkind = 'v',
               CASE acl.grantee WHEN 0 THEN 'PUBLIC' ELSE acl.grantee::regrole::text END
        FROM pg_class AS c
        JOIN pg_depend AS d ON (d.classid, d.objid, d.deptype) = (c.tableoid, c.oid, 'e')
        JOIN pg_default_acl AS a ON a.defaclrole = c.relowner AND a.defaclobjtype = 'r'
                                    AND a.defaclnamespace IN (0, c.relnamespace),
        aclexplode(a.defaclacl) AS acl
        WHERE c.relnamespace = 'ced'::regnamespace AND acl.grantee <> c.relowner
          AND c.relname NOT IN ('segment', 'deletion', 'fill', 'dump', 'edge', 'registry', 'segments',
                                'tables', 'links', 'pressure', 'activity', 'totals')
    LOOP
        EXECUTE format('REVOKE ALL ON %s FROM %s', relation, grantee);
        IF is_view THEN
            EXECUTE format('GRANT SELECT ON %s TO PUBLIC', relation);
        END IF;
    END LOOP;
END
$$;
GRANT SELECT, INSERT ON ced.dump_state TO PUBLIC;
GRANT SELECT ON ced.archive_grant TO pg_read_all_stats;
