-- Turning a heap table into a ced_fdw table
--
-- All of this runs with its caller's rights.  Definitions pass through their text, so
-- ced.convert fixes the settings that decide how that is written and read.

-- Of the unique indexes that can become a key, this is the one with the fewest columns.
CREATE FUNCTION ced.convert_key(heap regclass, chosen name, OUT time_column name, OUT columns name[], OUT indexes oid[])
LANGUAGE sql STABLE AS $$
    WITH candidate AS (
        SELECT i.indexrelid, array_agg(a.attname ORDER BY k.place) AS columns,
               (array_agg(a.attname ORDER BY o.opcname = 'date_ops', a.attnum)
                FILTER (WHERE coalesce(a.attname = chosen, o.opcname IN ('timestamptz_ops', 'timestamp_ops', 'date_ops'))))[1] AS time_column
        FROM pg_index AS i
        CROSS JOIN unnest(i.indkey::int2[], i.indclass::oid[], i.indcollation::oid[]) WITH ORDINALITY AS k (attnum, class, collid, place)
        JOIN pg_attribute AS a ON (a.attrelid, a.attnum) = (heap, k.attnum)
        JOIN pg_opclass AS o ON o.oid = k.class
        LEFT JOIN pg_collation AS c ON c.oid = k.collid
        WHERE i.indrelid = heap AND i.indisunique AND i.indimmediate AND i.indpred IS NULL AND i.indexprs IS NULL
        GROUP BY 1
        HAVING bool_and((o.opcdefault OR o.opcname LIKE '%\_pattern\_ops') AND c.collisdeterministic IS NOT FALSE))
    SELECT best.time_column, best.columns, ARRAY(SELECT indexrelid FROM candidate WHERE candidate.columns @> best.columns)
    FROM candidate AS best WHERE best.time_column IS NOT NULL
    ORDER BY cardinality(best.columns), best.indexrelid LIMIT 1
$$;
COMMENT ON FUNCTION ced.convert_key IS 'internal: the key for a heap table, and the unique indexes that it implies';

-- Whatever depends on the table is an obstacle, unless it is known to be carried over.
CREATE FUNCTION ced.convert_obstacles(heap regclass, implied oid[]) RETURNS SETOF text
LANGUAGE sql STABLE AS $$
    WITH class AS (SELECT tableoid, * FROM pg_class WHERE oid = heap),
    carried AS (
        SELECT tableoid, oid FROM pg_attrdef WHERE adrelid = heap
        UNION ALL SELECT tableoid, oid FROM pg_constraint
                  WHERE conrelid = heap AND (contype IN ('c', 'n') OR (contype IN ('p', 'u') AND conindid = ANY (implied)))
        UNION ALL SELECT tableoid, oid FROM pg_trigger
                  WHERE tgrelid = heap AND tgconstraint = 0 AND tgoldtable IS NULL AND tgnewtable IS NULL
                    AND (tgtype & 32 = 0 OR current_setting('server_version_num')::integer >= 160000)
        UNION ALL SELECT tableoid, oid FROM pg_class WHERE relkind = 'S'
        UNION ALL SELECT 'pg_class'::regclass, indexrelid FROM pg_index
                  WHERE indrelid = heap AND (NOT indisunique OR indexrelid = ANY (implied)))
    SELECT CASE WHEN r.rulename = '_RETURN' THEN pg_describe_object('pg_class'::regclass, r.ev_class, 0)
                ELSE pg_describe_object(d.classid, d.objid, d.objsubid) END
    FROM class
    JOIN pg_type AS t ON t.oid = class.reltype
    JOIN pg_depend AS d ON (d.refclassid, d.refobjid) IN ((class.tableoid, heap), (t.tableoid, t.oid), (t.tableoid, t.typarray))
    LEFT JOIN pg_rewrite AS r ON (r.tableoid, r.oid) = (d.classid, d.objid)
    WHERE d.deptype <> 'i' AND (d.classid, d.objid) NOT IN (TABLE carried) AND (d.classid, d.objid) <> (class.tableoid, heap)
      AND NOT EXISTS (SELECT FROM pg_trigger AS g WHERE (g.tableoid, g.oid) = (d.classid, d.objid) AND g.tgisinternal)
    UNION SELECT 'its place in ' || pg_describe_object(refclassid, refobjid, 0) FROM pg_depend, class
          WHERE (classid, objid) = (class.tableoid, heap) AND deptype = 'e'
    UNION SELECT 'its place in publication ' || quote_ident(pubname) FROM pg_publication_tables, class
          WHERE (schemaname, tablename) = ((SELECT nspname FROM pg_namespace WHERE oid = relnamespace), relname)
    UNION SELECT 'its place in a subscription' FROM pg_subscription_rel WHERE srrelid = heap
    UNION SELECT 'its parent ' || inhparent::regclass FROM pg_inherits, class WHERE inhrelid = heap AND NOT relispartition
    UNION SELECT 'the unique index ' || indexrelid::regclass || ' of its parent ' || indrelid::regclass
          FROM pg_partition_ancestors(heap) AS a JOIN pg_index ON indrelid = a.relid WHERE indrelid <> heap AND indisunique
    UNION SELECT 'its type ' || reloftype::regtype FROM class WHERE reloftype <> 0
    UNION SELECT 'its row security' FROM class WHERE relrowsecurity
    UNION SELECT 'its security label ' || quote_literal(label) FROM pg_seclabel, class
          WHERE (classoid, objoid) = (class.tableoid, heap)
    UNION SELECT 'the privileges granted by ' || acl.grantor::regrole
          FROM class, LATERAL (SELECT relacl UNION ALL SELECT attacl FROM pg_attribute WHERE attrelid = heap AND NOT attisdropped) AS a (list),
               aclexplode(a.list) AS acl
          WHERE acl.grantor <> relowner
$$;
COMMENT ON FUNCTION ced.convert_obstacles IS 'internal: what ced.convert cannot carry over';

-- The steps come before the rows (0 and 1), before the heap is dropped (2), and after that (3 and on).
CREATE FUNCTION ced.convert_steps(heap regclass) RETURNS TABLE (step integer, command text)
LANGUAGE sql STABLE AS $$
    WITH class AS (SELECT *, format('ALTER TABLE %s ', heap) AS alter_table FROM pg_class WHERE oid = heap),
    attribute AS (SELECT * FROM pg_attribute WHERE attrelid = heap AND attnum > 0 AND NOT attisdropped),
    checks AS (SELECT * FROM pg_constraint WHERE conrelid = heap AND contype IN ('c', 'n')),
    triggers AS (SELECT * FROM pg_trigger WHERE tgrelid = heap),
    sequences AS (
        SELECT seqrelid::regclass AS name, deptype = 'i' AS is_identity, attname, attidentity, s.*
        FROM pg_sequence AS s
        JOIN pg_depend ON (classid, objid, refclassid, refobjid) = ('pg_class'::regclass, seqrelid, 'pg_class'::regclass, heap)
        JOIN attribute ON attnum = refobjsubid),
    remade AS (SELECT * FROM pg_class WHERE oid = heap OR oid IN (SELECT seqrelid FROM sequences WHERE is_identity))

    SELECT 0, alter_table || 'OWNER TO ' || relowner::regrole FROM class
    UNION ALL SELECT CASE WHEN convalidated THEN 1 ELSE 3 END,
                     alter_table || format('ADD CONSTRAINT %I %s', conname, pg_get_constraintdef(checks.oid)) FROM class, checks
    UNION ALL SELECT 1, alter_table || format('ALTER %I SET NOT NULL', attname) FROM class, attribute
              WHERE attnotnull AND NOT EXISTS (SELECT FROM checks WHERE contype = 'n' AND conkey = ARRAY[attnum])
    UNION ALL SELECT 1, alter_table || format('ALTER %I SET STATISTICS %s', attname, attstattarget) FROM class, attribute
              WHERE attstattarget >= 0
    UNION ALL SELECT 1, alter_table || format('ALTER %I SET (%I = %L)', attname, option_name, option_value)
              FROM class, attribute, pg_options_to_table(attoptions) WHERE option_name LIKE 'n\_distinct%'
    UNION ALL SELECT 2, format('ALTER SEQUENCE %s OWNED BY %s.%I', name, heap, attname) FROM sequences WHERE NOT is_identity
    UNION ALL SELECT 3, alter_table || format(
                     'ALTER %I ADD GENERATED %s AS IDENTITY (SEQUENCE NAME %s START %s INCREMENT %s MINVALUE %s MAXVALUE %s CACHE %s %s)',
                     attname, CASE attidentity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END, name, seqstart, seqincrement,
                     seqmin, seqmax, seqcache, CASE WHEN seqcycle THEN 'CYCLE' END)
              FROM class, sequences WHERE is_identity
    UNION ALL SELECT 4, format('ALTER TABLE %s ATTACH PARTITION %s %s', inhparent::regclass, heap, pg_get_expr(relpartbound, heap))
              FROM class, pg_inherits WHERE inhrelid = heap
    UNION ALL SELECT 4, pg_get_triggerdef(oid) FROM triggers WHERE tgparentid = 0
    UNION ALL SELECT 5, alter_table || format('%s TRIGGER %I', CASE tgenabled WHEN 'D' THEN 'DISABLE' WHEN 'O' THEN 'ENABLE'
                                              WHEN 'A' THEN 'ENABLE ALWAYS' ELSE 'ENABLE REPLICA' END, tgname) FROM class, triggers
    UNION ALL SELECT 5, format('COMMENT ON %s IS %L', target, description)
              FROM (SELECT 'pg_class'::regclass, oid, 0, CASE relkind WHEN 'S' THEN 'SEQUENCE ' ELSE 'FOREIGN TABLE ' END || oid::regclass FROM remade
                    UNION ALL SELECT 'pg_class'::regclass, heap, attnum, format('COLUMN %s.%I', heap, attname) FROM attribute
                    UNION ALL SELECT 'pg_constraint'::regclass, oid, 0, format('CONSTRAINT %I ON %s', conname, heap) FROM checks
                    UNION ALL SELECT 'pg_trigger'::regclass, oid, 0, format('TRIGGER %I ON %s', tgname, heap) FROM triggers
                   ) AS o (classoid, objoid, objsubid, target)
              JOIN pg_description USING (classoid, objoid, objsubid)

    -- Default privileges must not show through.
    UNION ALL SELECT DISTINCT 6, format('REVOKE ALL ON %s FROM %s', remade.oid::regclass,
                                        CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
              FROM remade, LATERAL (SELECT relowner UNION SELECT (aclexplode(defaclacl)).grantee FROM pg_default_acl) AS g (grantee)
    UNION ALL SELECT 7, format('GRANT %s %s ON %s TO %s %s', privilege_type, columns, relation::regclass,
                               CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
                               CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END)
              FROM (SELECT oid, NULL, coalesce(relacl, acldefault(CASE relkind WHEN 'S' THEN 's' ELSE 'r' END::"char", relowner)) FROM remade
                    UNION ALL SELECT heap, format('(%I)', attname), attacl FROM attribute) AS a (relation, columns, list),
                   aclexplode(list)
$$;
COMMENT ON FUNCTION ced.convert_steps IS 'internal: the commands that give a new table the traits of a heap table';

CREATE FUNCTION ced.convert(relation regclass, server name, VARIADIC options text[] DEFAULT '{}') RETURNS regclass
LANGUAGE plpgsql STRICT
SET search_path = pg_catalog, pg_temp SET datestyle = 'ISO' SET intervalstyle = 'postgres' SET extra_float_digits = 3
AS $$
DECLARE
    name text := relation;
    heap pg_class;
    wanted jsonb;
    time_column name;
    lenient text;
    key record;
    obstacles text;
    definition text;
    stored text;
    early text[];
    middle text[];
    late text[];
    command text;
    sequence regclass;
BEGIN
    SELECT * INTO heap FROM pg_class WHERE oid = relation;
    IF heap.relkind = 'p' THEN
        RAISE wrong_object_type USING MESSAGE = format('%s is a partitioned table', name), HINT = 'Convert one partition at a time.';
    ELSIF heap.relkind = 'f' THEN
        RAISE wrong_object_type USING MESSAGE = format('%s is a foreign table already', name);
    ELSIF heap.relkind IS DISTINCT FROM 'r' OR heap.relpersistence = 't' THEN
        RAISE wrong_object_type USING MESSAGE = format('%s is not a permanent heap table', name);
    ELSIF NOT pg_has_role(heap.relowner, 'USAGE') THEN
        RAISE insufficient_privilege USING MESSAGE = format('must be owner of table %s', name);
    ELSIF NOT EXISTS (SELECT FROM pg_foreign_server AS s JOIN pg_foreign_data_wrapper AS w ON w.oid = s.srvfdw
                      JOIN pg_proc AS p ON p.oid = w.fdwhandler WHERE (s.srvname, p.proname) = (server, 'ced_fdw_handler')) THEN
        RAISE undefined_object USING MESSAGE = format('there is no ced_fdw server "%s"', server);
    ELSIF current_setting('transaction_isolation') NOT LIKE 'read %' THEN
        RAISE invalid_transaction_state USING MESSAGE = 'ced.convert needs isolation level READ COMMITTED',
              DETAIL = 'An older snapshot could miss rows.';
    ELSIF cardinality(options) % 2 = 1 OR array_position(options, NULL) IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'each option needs a name and a value',
              HINT = 'For example: ced.convert(''readings'', ''plant'', ''series_columns'', ''device'').';
    END IF;
    wanted := jsonb_object(options);
    time_column := (parse_ident(wanted ->> 'time_column'))[1];
    lenient := CASE WHEN wanted ->> 'duplicates' ~* 'ignore|replace' THEN wanted ->> 'duplicates' END;
    IF wanted ?| ARRAY['paths', 'path_column'] THEN
        RAISE invalid_parameter_value USING MESSAGE = 'a table cannot be converted into a fleet table';
    END IF;
    EXECUTE format('LOCK TABLE ONLY %s', name);
    IF name::regclass <> relation THEN
        RAISE serialization_failure USING MESSAGE = format('table %s was replaced concurrently', name);
    ELSIF time_column IS NOT NULL AND NOT EXISTS (SELECT FROM pg_attribute WHERE (attrelid, attname) = (relation, time_column)) THEN
        RAISE undefined_column USING MESSAGE = format('column "%s" in option "time_column" of table %s does not exist', time_column, name);
    END IF;

    SELECT * INTO key FROM ced.convert_key(relation, time_column);
    SELECT string_agg(o, ', ' ORDER BY o COLLATE "C") INTO obstacles FROM ced.convert_obstacles(relation, key.indexes) AS o;
    IF obstacles IS NOT NULL THEN
        RAISE feature_not_supported USING MESSAGE = format('cannot convert table %s, because of %s', name, obstacles),
              HINT = 'Drop these first.  A unique index becomes the key only if it has the time column, and no expression or WHERE.  '
                     'Name an integer time in option "time_column".';
    END IF;
    IF key.time_column IS NOT NULL THEN
        wanted := jsonb_strip_nulls(jsonb_build_object(
            'time_column', quote_ident(key.time_column), 'duplicates', 'error',
            'series_columns', (SELECT string_agg(quote_ident(c), ', ') FROM unnest(key.columns) AS c WHERE c <> key.time_column))) || wanted;
        IF EXISTS (SELECT FROM pg_attribute WHERE attrelid = relation AND attname = ANY (key.columns) AND attname <> key.time_column AND NOT attnotnull)
           AND NOT EXISTS (SELECT FROM pg_index WHERE indexrelid = ANY (key.indexes) AND indnullsnotdistinct) THEN
            RAISE NOTICE 'NULLs are equal in the key of table %, as they were not in its index', name;
        END IF;
    END IF;

    -- Rows that arrive in order of time make segments that do not overlap.
    SELECT coalesce(time_column, key.time_column, (array_agg(attname ORDER BY atttypid = 'date'::regtype, attnum))[1]) INTO time_column
    FROM pg_attribute JOIN pg_type AS t ON t.oid = atttypid WHERE attrelid = relation AND typcategory = 'D';

    SELECT string_agg(concat_ws(' ', quote_ident(attname), format_type(atttypid, atttypmod),
                                'COLLATE ' || nullif(attcollation, typcollation)::regcollation,
                                CASE attgenerated WHEN '' THEN 'DEFAULT ' || e.source
                                     ELSE format('GENERATED ALWAYS AS (%s) %s', e.source, CASE attgenerated WHEN 's' THEN 'STORED' END) END),
                      ', ' ORDER BY attnum),
           string_agg(quote_ident(attname), ', ' ORDER BY attnum) FILTER (WHERE attgenerated = '')
    INTO definition, stored
    FROM pg_attribute JOIN pg_type AS t ON t.oid = atttypid
    LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum), pg_get_expr(adbin, adrelid) AS e (source)
    WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped;
    SELECT array_agg(s.command ORDER BY step) FILTER (WHERE step < 2), array_agg(s.command) FILTER (WHERE step = 2),
           array_agg(s.command ORDER BY step) FILTER (WHERE step > 2)
    INTO early, middle, late FROM ced.convert_steps(relation) AS s;
    FOR sequence IN SELECT objid FROM pg_depend JOIN pg_sequence ON (classid, objid) = ('pg_class'::regclass, seqrelid)
                    WHERE (refclassid, refobjid, deptype) = ('pg_class'::regclass, relation, 'i') LOOP
        EXECUTE format('SELECT format($1, %1$L, last_value, is_called) FROM %1$s', sequence) INTO command USING 'SELECT setval(%L, %s, %L)';
        late := late || command;
    END LOOP;

    -- Until the rows are in, a duplicate must fail rather than be left out.
    IF lenient IS NOT NULL THEN
        wanted := wanted || '{"duplicates": "error"}';
        late := late || format('ALTER FOREIGN TABLE %s OPTIONS (SET duplicates %L)', name, lenient);
    END IF;
    EXECUTE format('ALTER TABLE %s RENAME TO %I', name, 'ced_converting_' || relation::oid);
    EXECUTE format('CREATE FOREIGN TABLE %s (%s) SERVER %I %s', name, definition, server,
                   (SELECT 'OPTIONS (' || string_agg(format('%I %L', o.key, o.value), ', ') || ')' FROM jsonb_each_text(wanted) AS o));
    IF key.time_column IS NOT NULL THEN
        BEGIN
            EXECUTE format('EXPLAIN INSERT INTO %s (%s) SELECT %2$s FROM %s ON CONFLICT (%s) DO NOTHING', name, stored, relation,
                           (SELECT string_agg(quote_ident(c), ', ') FROM unnest(key.columns) AS c));
        EXCEPTION WHEN invalid_column_reference THEN
            RAISE invalid_parameter_value USING MESSAGE = format('the options give table %s another key than index %s', name, key.indexes[1]::regclass);
        END;
    END IF;
    FOREACH command IN ARRAY early || format('INSERT INTO %s (%s) SELECT %2$s FROM ONLY %s %s', name, stored, relation,
                                             'ORDER BY ' || quote_ident(time_column))
                                   || middle || format('DROP TABLE %s', relation) || late LOOP
        EXECUTE command;
    END LOOP;
    RETURN name::regclass;
END
$$;
COMMENT ON FUNCTION ced.convert IS 'turns a heap table into a ced_fdw table; further arguments are names and values of options';
