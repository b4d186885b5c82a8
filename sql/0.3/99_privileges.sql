
-- Privileges.  ALTER DEFAULT PRIVILEGES decides who may call the documented functions.  It must
-- neither open what the scripts keep closed, nor close what those functions and the views rely on.
-- An object has a row in pg_init_privs if a script has granted or revoked anything on it.

DO $$
DECLARE
    command text;
BEGIN
    FOR command IN
        WITH member AS (
            SELECT d.classid, d.objid, i.initprivs
            FROM pg_depend AS d
            JOIN pg_extension AS e ON (e.tableoid, e.oid) = (d.refclassid, d.refobjid)
            LEFT JOIN pg_init_privs AS i ON (i.classoid, i.objoid, i.objsubid) = (d.classid, d.objid, 0)
            WHERE e.extname = 'ced_fdw' AND d.deptype = 'e'
        ), favoured AS (
            SELECT a.defaclrole AS owner, a.defaclobjtype::text AS kind, acl.grantee,
                   CASE acl.grantee WHEN 0 THEN 'PUBLIC' ELSE acl.grantee::regrole::text END AS name
            FROM pg_default_acl AS a, aclexplode(a.defaclacl) AS acl
            WHERE a.defaclnamespace IN (0, 'ced'::regnamespace) AND acl.grantee <> a.defaclrole
        )
        -- New tables and views.  What the user has granted on those of release 0.2 stays.
        SELECT format('REVOKE ALL ON %s FROM %s;', c.oid::regclass, f.name)
               || CASE WHEN c.relkind = 'v' AND f.grantee = 0 AND initprivs IS NOT NULL
                       THEN format('GRANT SELECT ON %s TO PUBLIC', c.oid::regclass) ELSE '' END
        FROM member
        JOIN pg_class AS c ON (c.tableoid, c.oid) = (classid, objid)
        JOIN favoured AS f ON (f.owner, f.kind) = (c.relowner, CASE c.relkind WHEN 'S' THEN 'S' ELSE 'r' END)
        WHERE c.relname NOT IN ('activity', 'archive', 'archive_grant', 'archived', 'archives', 'change',
                                'deletion', 'dropped', 'dump', 'dump_state', 'edge', 'fill', 'jobs', 'links',
                                'piece', 'pressure', 'registry', 'rollup', 'rollups', 'segment', 'segments',
                                'shipment', 'shipped', 'tables', 'totals')
        UNION
        -- Functions for administrators, such as ced.allow_edge
        SELECT format('REVOKE ALL ON FUNCTION %s FROM %s', p.oid::regprocedure, f.name)
        FROM member
        JOIN pg_proc AS p ON (p.tableoid, p.oid) = (classid, objid)
        JOIN favoured AS f ON (f.owner, f.kind) = (p.proowner, 'f')
        WHERE f.grantee <> 0 AND f.grantee IN (SELECT grantee FROM aclexplode(initprivs))
        UNION
        -- Internal functions, which check their caller's rights themselves
        SELECT format('GRANT EXECUTE ON FUNCTION %s TO PUBLIC', p.oid::regprocedure)
        FROM member
        JOIN pg_proc AS p ON (p.tableoid, p.oid) = (classid, objid)
        JOIN pg_default_acl AS a ON (a.defaclrole, a.defaclnamespace, a.defaclobjtype) = (p.proowner, 0, 'f')
        WHERE initprivs IS NULL AND 0 NOT IN (SELECT grantee FROM aclexplode(a.defaclacl))
          AND (obj_description(p.oid, 'pg_proc') LIKE 'internal:%' OR EXISTS (
                  SELECT FROM pg_depend AS d
                  JOIN pg_rewrite AS r ON (r.tableoid, r.oid) = (d.classid, d.objid)
                  JOIN member AS view ON (view.classid, view.objid) = ('pg_class'::regclass, r.ev_class)
                  WHERE (d.refclassid, d.refobjid) = (p.tableoid, p.oid)))
    LOOP
        EXECUTE command;
    END LOOP;
END
$$;
