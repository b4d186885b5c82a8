-- Runs statements on ours.t and on heap.t.  Each function returns a line of
-- words that say what happened, or a text that starts with DIFFERENCE.  After a
-- query's words come the lines of its plan, each behind a tab.

CREATE DOMAIN percent AS integer;
CREATE TYPE mood AS ENUM ('up', 'down', 'idle');
ALTER TYPE mood ADD VALUE 'fair' BEFORE 'down';
CREATE COLLATION english (provider = icu, locale = 'en');
CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
CREATE ROLE reader IN ROLE pg_read_all_data;
CREATE TYPE answer AS (exact text[], inexact float8[], error text, plan text);

CREATE FUNCTION answer(query text, types text, arguments text, explain boolean) RETURNS answer
LANGUAGE plpgsql AS $$
DECLARE
    result answer;
    line text;
    plan text;
    rows record;
BEGIN
    DEALLOCATE ALL;
    EXECUTE format('PREPARE q %s AS %s', types, query);
    IF explain THEN
        FOR line IN EXECUTE 'EXPLAIN (COSTS OFF) EXECUTE q' || arguments LOOP
            plan := concat(plan, E'\t', translate(line, E'\n', ' '));
        END LOOP;
    END IF;
    EXECUTE 'EXECUTE q' || arguments INTO rows;
    RETURN ROW(rows.exact, rows.inexact, NULL::text, plan);
EXCEPTION WHEN data_exception OR feature_not_supported THEN
    result.error := SQLERRM;
    RETURN result;
WHEN OTHERS THEN
    result.exact := ARRAY[format('%s: %s', CASE WHEN explain THEN 'ours' ELSE 'heap' END, SQLERRM)];
    RETURN result;
END
$$;

CREATE FUNCTION disagreement(ours answer, heap answer) RETURNS text
LANGUAGE plpgsql AS $$
BEGIN
    IF (ours.error IS NULL) <> (heap.error IS NULL) THEN
        RETURN format('errors: ours %L, heap %L', ours.error, heap.error);
    ELSIF ours.exact IS DISTINCT FROM heap.exact THEN
        RETURN format('only ours: %s, only heap: %s',
                      ARRAY(SELECT unnest(ours.exact) EXCEPT ALL SELECT unnest(heap.exact) LIMIT 4),
                      ARRAY(SELECT unnest(heap.exact) EXCEPT ALL SELECT unnest(ours.exact) LIMIT 4));
    ELSIF ours.inexact IS DISTINCT FROM heap.inexact THEN
        RETURN (SELECT format('ours %L, heap %L', a, b) FROM unnest(ours.inexact, heap.inexact) AS pair(a, b)
                WHERE a IS DISTINCT FROM b AND (abs(a - b) / (1000 + abs(b)) < 1e-9) IS NOT TRUE LIMIT 1);
    END IF;
    RETURN NULL;
END
$$;

CREATE FUNCTION set_all(settings text[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    FOR i IN 1 .. cardinality(settings) BY 2 LOOP
        PERFORM set_config(settings[i], settings[i + 1], true);
    END LOOP;
END
$$;

CREATE FUNCTION in_schema(statement text, schema text) RETURNS text
RETURN regexp_replace(statement, '@(?=[a-z])', schema || '.', 'g');

-- SQL leaves open whether a condition is tested on a row that another condition
-- or a limit rules out, so with a "fallible_filter" the heap alone may overflow.
CREATE FUNCTION compare(query text, types text, arguments text, common_settings text[], own_settings text[],
                        tags text[]) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    heap answer;
    ours answer;
    before ced.totals := ced.get_totals();
    after ced.totals;
    problem text;
BEGIN
    PERFORM set_all(common_settings);
    heap := answer(in_schema(query, 'heap'), types, arguments, false);
    PERFORM set_all(own_settings);
    ours := answer(in_schema(query, 'ours'), types, arguments, true);
    after := ced.get_totals();

    IF 'fallible_filter' = ANY (tags) AND heap.error IS NOT NULL AND ours.error IS NULL THEN
        RETURN 'undecided';
    END IF;
    problem := disagreement(ours, heap);
    IF problem IS NOT NULL THEN
        RETURN format('DIFFERENCE %s in %s with %s %s and %s', problem, query, types, arguments,
                      common_settings || own_settings);
    END IF;
    RETURN concat_ws(' ', 'queries', array_to_string(tags, ' '),
        CASE WHEN heap.error IS NOT NULL THEN 'errors' WHEN heap.exact IS NOT NULL THEN 'rows' END,
        CASE WHEN after.skipped_chunks > before.skipped_chunks THEN 'skipping' END,
        CASE WHEN after.cloud_chunks > before.cloud_chunks THEN 'cloud' END,
        CASE WHEN after.migrations > before.migrations + 1 THEN 'round_trips' END,
        CASE WHEN after.fallbacks > before.fallbacks THEN 'fallbacks' END) || coalesce(ours.plan, '');
END
$$;

-- The statement's row count and returned rows, and then the table's rows.
CREATE FUNCTION effect(statement text, schema text) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    digest CONSTANT text := 'SELECT (count(*), sum(hashtext(q::text)))::text FROM ';
    outcome text;
    contents text;
BEGIN
    statement := in_schema(statement, schema);
    IF statement LIKE '%RETURNING%' THEN
        EXECUTE format('WITH q AS (%s) %s q', statement, digest) INTO outcome;
    ELSE
        EXECUTE statement;
        GET DIAGNOSTICS outcome = ROW_COUNT;
    END IF;
    EXECUTE digest || schema || '.t AS q' INTO contents;
    RETURN outcome || ' leaving ' || contents;
END
$$;

CREATE FUNCTION change(statement text) RETURNS text
LANGUAGE sql AS $$
    SELECT CASE WHEN ours = heap THEN 'changes'
                ELSE format('DIFFERENCE ours %s, heap %s in %s', ours, heap, statement) END
    FROM effect(statement, 'ours') AS ours, effect(statement, 'heap') AS heap
$$;
