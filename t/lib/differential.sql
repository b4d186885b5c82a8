-- Runs statements on ours.t and on heap.t.  Each function returns a line of
-- words that say what happened, or a text that starts with DIFFERENCE.

CREATE DOMAIN percent AS integer;
CREATE TYPE mood AS ENUM ('up', 'down', 'idle');
CREATE TYPE answer AS (exact text[], inexact float8[], error text, plan text);

CREATE FUNCTION answer(query text, types text, arguments text, explain boolean) RETURNS answer
LANGUAGE plpgsql AS $$
DECLARE
    result answer;
    plan text;
    rows record;
BEGIN
    DEALLOCATE ALL;
    EXECUTE format('PREPARE q %s AS SELECT array_agg(exact) AS exact, array_agg(inexact) AS inexact
                    FROM (SELECT * FROM (%s OFFSET 0) AS q ORDER BY exact COLLATE "C", inexact) AS sorted',
                   types, query);
    IF explain THEN
        EXECUTE 'EXPLAIN (FORMAT YAML, COSTS OFF) EXECUTE q' || arguments INTO plan;
    END IF;
    EXECUTE 'EXECUTE q' || arguments INTO rows;
    RETURN ROW(rows.exact, rows.inexact, NULL::text, plan);
EXCEPTION WHEN data_exception THEN
    result.error := SQLERRM;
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

-- SQL leaves open whether a condition is tested on a row that another condition
-- or a limit rules out, so if "filter_can_fail" the heap alone may overflow.
CREATE FUNCTION compare(query text, types text, arguments text, zone text, settings text[],
                        filter_can_fail boolean) RETURNS text
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    heap answer;
    ours answer;
    before ced.totals := ced.get_totals();
    after ced.totals;
    problem text;
BEGIN
    PERFORM set_config('timezone', zone, true);
    heap := answer(replace(query, '@', 'heap.'), types, arguments, false);
    PERFORM set_config(settings[i], settings[i + 1], true) FROM generate_series(1, cardinality(settings), 2) AS i;
    ours := answer(replace(query, '@', 'ours.'), types, arguments, true);
    after := ced.get_totals();

    IF filter_can_fail AND heap.error IS NOT NULL AND ours.error IS NULL THEN
        RETURN 'undecided';
    END IF;
    problem := disagreement(ours, heap);
    IF problem IS NOT NULL THEN
        RETURN format('DIFFERENCE %s in %s with %s %s in zone %s and %s', problem, query, types, arguments, zone, settings);
    END IF;
    RETURN concat_ws(' ', 'queries',
        CASE WHEN heap.error IS NOT NULL THEN 'errors' WHEN heap.exact IS NOT NULL THEN 'rows' END,
        CASE WHEN strpos(ours.plan, 'Pushed Filter') > 0 THEN 'filters' END,
        CASE WHEN strpos(ours.plan, 'Pushed Aggregates') > 0 THEN 'aggregates' END,
        CASE WHEN ours.plan ~ 'Pushed Groups[^\n]*date_bin' THEN 'date_bin' END,
        CASE WHEN ours.plan ~ 'Pushed Groups[^\n]*date_trunc' THEN 'date_trunc' END,
        CASE WHEN ours.plan ~ 'Pushed Groups[^\n]*epoch' THEN 'epoch_buckets' END,
        CASE WHEN ours.plan ~ 'Pushed Aggregates[^\n]*FILTER' THEN 'aggregate_filters' END,
        CASE WHEN ours.plan ~ 'Pushed Aggregates[^\n]*ced\.' THEN 'first_last' END,
        CASE WHEN ours.plan ~ 'Pushed Aggregates[^\n]*(stddev|var)' THEN 'variances' END,
        CASE WHEN ours.plan ~ 'Pushed Filter[^\n]*\$' THEN
            CASE WHEN strpos(query, ') AS p') > 0 THEN 'look_ups' ELSE 'parameters' END END,
        CASE WHEN strpos(ours.plan, 'est rows"') > 0 THEN 'limits' END,
        CASE WHEN strpos(ours.plan, 'rows of each') > 0 THEN 'limits_by_series' END,
        CASE WHEN strpos(ours.plan, 'Parallel Aware: true') > 0 THEN 'parallel' END,
        CASE WHEN after.skipped_chunks > before.skipped_chunks THEN 'skipping' END,
        CASE WHEN after.cloud_chunks > before.cloud_chunks THEN 'cloud' END,
        CASE WHEN after.migrations > before.migrations + 1 THEN 'round_trips' END,
        CASE WHEN after.fallbacks > before.fallbacks THEN 'fallbacks' END);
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
    statement := replace(statement, '@', schema || '.');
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
