-- Everything about the extension's objects that two installations must agree on.
SELECT pg_describe_object(classid, objid, 0),
       (SELECT description FROM pg_description AS d WHERE (d.classoid, d.objoid, d.objsubid) = (classid, m.objid, 0)),
       (SELECT row(CASE prokind WHEN 'a' THEN (SELECT row(aggtransfn, aggfinalfn, aggcombinefn, aggtranstype::regtype)::text
                                               FROM pg_aggregate WHERE aggfnoid = p.oid)
                                ELSE pg_get_functiondef(p.oid) END,
                   coalesce(proacl, acldefault('f', proowner)))
        FROM pg_proc AS p WHERE (p.tableoid, p.oid) = (classid, objid)),
       (SELECT row(pg_get_viewdef(c.oid), reloptions,
                   ARRAY(SELECT unnest(coalesce(relacl, acldefault('r', relowner)))::text ORDER BY 1),
                   ARRAY(SELECT row(attname, format_type(atttypid, atttypmod), attnotnull, attstorage, attacl)
                         FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum),
                   ARRAY(SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = c.oid ORDER BY 1),
                   ARRAY(SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = c.oid ORDER BY 1),
                   ARRAY(SELECT row(pg_get_triggerdef(oid), tgenabled) FROM pg_trigger WHERE tgrelid = c.oid ORDER BY 1),
                   extcondition[array_position(extconfig, c.oid)])
        FROM pg_class AS c WHERE (c.tableoid, c.oid) = (classid, objid))
FROM pg_depend AS m JOIN pg_extension AS e ON (e.tableoid, e.oid) = (refclassid, refobjid)
WHERE extname = 'ced_fdw' AND deptype = 'e'
ORDER BY 1;
