-- Turning a heap table into a ced_fdw table

CREATE FUNCTION ced.convert_mark(relation regclass) RETURNS void
AS 'MODULE_PATHNAME', 'ced_convert_mark' LANGUAGE C STRICT;
COMMENT ON FUNCTION ced.convert_mark IS 'internal: has older snapshots fail on a converted table, which they would find empty';

-- Queries lock a partition's ancestors from the root down, so we must too.
CREATE FUNCTION ced.convert_lock(heap regclass) RETURNS regclass
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    name text := heap;
    ancestors regclass[] := ARRAY(SELECT relid FROM pg_partition_ancestors(heap) WHERE relid <> heap);
    parent regclass := ancestors[1];
BEGIN
    IF NOT pg_has_role((SELECT relowner FROM pg_class WHERE oid = parent), 'USAGE') THEN
        RAISE insufficient_privilege USING MESSAGE = format('must be owner of table %s', parent);
    END IF;
    FOR level IN REVERSE cardinality(ancestors) .. 2 LOOP
        IF has_table_privilege(ancestors[level], 'SELECT') THEN
            EXECUTE format('LOCK TABLE ONLY %s IN ACCESS SHARE MODE', ancestors[level]);
        END IF;
    END LOOP;
    EXECUTE concat('LOCK TABLE ', 'ONLY ' || parent || ', ', 'ONLY ', name);
    IF name::regclass <> heap OR parent IS DISTINCT FROM (SELECT relid FROM pg_partition_ancestors(heap) OFFSET 1 LIMIT 1) THEN
        RAISE serialization_failure USING MESSAGE = format('table %s was replaced concurrently', name);
    END IF;
    RETURN parent;
END
$$;
COMMENT ON FUNCTION ced.convert_lock IS 'internal: locks a heap table, and returns its parent if it is a partition';

-- NULLs are equal in our key.  Where they are not in the index, the key would refuse or drop rows that the heap took.
CREATE FUNCTION ced.convert_check_nulls(heap regclass, time_column name, columns name[], indexes oid[]) RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key text := (SELECT string_agg(quote_ident(c), ', ') FROM unnest(columns) AS c);
    nullable text := (SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) FROM pg_attribute
                      WHERE attrelid = heap AND attname = ANY (columns) AND attname <> time_column AND NOT attnotnull);
    collides boolean;
    hint text;
BEGIN
    IF nullable IS NULL OR EXISTS (SELECT FROM pg_index WHERE indexrelid = ANY (indexes) AND indnullsnotdistinct
                                                          AND indisvalid AND indnkeyatts = cardinality(columns)) THEN
        RETURN;
    END IF;
    EXECUTE format('SELECT EXISTS (SELECT FROM ONLY %s WHERE num_nulls(%s) > 0 GROUP BY %s HAVING count(*) > 1)', heap, nullable, key)
    INTO collides;
    IF collides THEN
        SELECT 'Some rows already have equal keys.  To keep them all in a table without a key, first run: '
               || string_agg(CASE WHEN conname IS NULL THEN format('DROP INDEX %s;', i::regclass)
                                  ELSE format('ALTER TABLE %s DROP CONSTRAINT %I;', heap, conname) END, ' ' ORDER BY i)
        INTO hint FROM unnest(indexes) AS i LEFT JOIN pg_constraint ON (conrelid, conindid) = (heap, i);
    ELSE
        hint := format('Make the key''s columns NOT NULL.  Or, to let NULLs be equal, first run: '
                       'CREATE UNIQUE INDEX ON %s (%s) NULLS NOT DISTINCT;', heap, key);
    END IF;
    RAISE feature_not_supported USING MESSAGE = format('cannot convert table %s, because its key allows NULL in %s', heap, nullable),
          DETAIL = 'NULLs are distinct in the unique index, but equal in the key of a ced_fdw table.', HINT = hint;
END
$$;
COMMENT ON FUNCTION ced.convert_check_nulls IS 'internal: refuses a unique index in which NULLs are distinct';

-- The new table computes these columns anew, perhaps with a function that has been replaced since.
CREATE FUNCTION ced.convert_check_generated(heap regclass) RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    generated record;
    differs boolean;
BEGIN
    FOR generated IN SELECT attname, pg_get_expr(adbin, adrelid) AS source, format_type(atttypid, atttypmod) AS type
                     FROM pg_attribute JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
                     WHERE attrelid = heap AND attgenerated = 's' ORDER BY attnum LOOP
        EXECUTE format('SELECT EXISTS (SELECT FROM ONLY %s WHERE record_image_ne(ROW(%I), ROW((%s)::%s)))',
                       heap, generated.attname, generated.source, generated.type) INTO differs;
        IF differs THEN
            RAISE object_not_in_prerequisite_state
            USING MESSAGE = format('cannot convert table %s, because generated column %I would change', heap, generated.attname),
                  DETAIL = 'Its expression no longer gives the stored values.',
                  HINT = format('To keep them, first run: ALTER TABLE %s ALTER %I DROP EXPRESSION;  '
                                'To compute them anew, UPDATE a column that they come from.', heap, generated.attname);
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION ced.convert_check_generated IS 'internal: refuses a generated column whose values would change';

-- They run with their caller's rights, for whoever may call ced.convert.
GRANT EXECUTE ON FUNCTION ced.convert_mark, ced.convert_lock, ced.convert_check_nulls, ced.convert_check_generated TO PUBLIC;

-- Definitions pass through their text, so this fixes the settings that decide how that is written and read.
CREATE OR REPLACE FUNCTION ced.convert(relation regclass, server name, VARIADIC options text[] DEFAULT '{}') RETURNS regclass
LANGUAGE plpgsql STRICT
SET search_path = pg_catalog, pg_temp SET datestyle = 'ISO' SET intervalstyle = 'postgres' SET extra_float_digits = 3
SET array_nulls = on SET xmloption = content
AS $$
DECLARE
    name text := relation;
    heap pg_class;
    parent regclass;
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
    ELSIF NOT has_server_privilege(server, 'USAGE') THEN
        RAISE insufficient_privilege USING MESSAGE = format('permission denied for foreign server %s', server);
    ELSIF NOT has_schema_privilege(heap.relnamespace, 'CREATE') THEN
        RAISE insufficient_privilege USING MESSAGE = format('permission denied for schema %s', heap.relnamespace::regnamespace);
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
    parent := ced.convert_lock(relation);
    IF time_column IS NOT NULL AND NOT EXISTS (SELECT FROM pg_attribute WHERE (attrelid, attname) = (relation, time_column)) THEN
        RAISE undefined_column USING MESSAGE = format('column "%s" in option "time_column" of table %s does not exist', time_column, name);
    END IF;

    SELECT * INTO key FROM ced.convert_key(relation, time_column);
    SELECT string_agg(o, ', ' ORDER BY o COLLATE "C") INTO obstacles FROM ced.convert_obstacles(relation, key.indexes) AS o;
    IF obstacles IS NOT NULL THEN
        RAISE feature_not_supported USING MESSAGE = format('cannot convert table %s, because of %s', name, obstacles),
              HINT = 'Drop these first.  A unique index becomes the key only if it has the time column, and no expression or WHERE.  '
                     'Name an integer time in option "time_column".';
    END IF;
    PERFORM ced.convert_check_generated(relation);
    IF key.time_column IS NOT NULL THEN
        wanted := jsonb_strip_nulls(jsonb_build_object(
            'time_column', quote_ident(key.time_column), 'duplicates', 'error',
            'series_columns', (SELECT string_agg(quote_ident(c), ', ') FROM unnest(key.columns) AS c WHERE c <> key.time_column))) || wanted;
        PERFORM ced.convert_check_nulls(relation, key.time_column, key.columns, key.indexes);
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

    -- An event trigger must not be able to write to the old table through its parent once the rows are copied.
    IF parent IS NOT NULL THEN
        EXECUTE format('ALTER TABLE %s DETACH PARTITION %s', parent, name);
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
    PERFORM ced.convert_mark(name::regclass);
    RETURN name::regclass;
END
$$;
