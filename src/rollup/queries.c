/*
 * queries.c
 *		Writes and runs SQL over a rollup, its source and its parts.
 *
 * A part is a JSON array of text: a series, two times, the group's keys, and its partial
 * aggregates.  If the source's rows can come a second time, a part is for one series, and closes
 *the times between its first and last row:
 *
 *		["(7)", "10:05", "10:20", "10:00", "3"]		series 7 gave the window of 10:00 a sum of 3
 *		[null, null, null, "10:00", "3"]			the same, and no time is closed
 *		["closed", null, null, "10:00"]				a group of a settled window
 *
 * The search path may have others' schemas, so all that is not an exact match is qualified.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "rollup/queries.h"
#include "server/sql.h"
#include "times/times.h"

#define CLOSED "closed"
#define HEAD 3 /* elements before the keys */
#define MAX_PARAMETERS (8 * CED_SPANS_PER_STATEMENT + 2)

typedef struct Statement
{
	const CedRollupWork *work;
	const CedRollupShape *shape;
	const char *elements; /* see bind_parts(); NULL without folds */
	int count;
	Oid types[MAX_PARAMETERS];
	Datum values[MAX_PARAMETERS];
} Statement;

static int
bind_value(Statement *statement, Oid type, Datum value)
{
	Assert(statement->count < MAX_PARAMETERS);
	statement->types[statement->count] = type;
	statement->values[statement->count] = value;
	return ++statement->count;
}

/* Returns FROM items with the parts in a column "p", which hides any of the source. */
static const char *
bind_parts(Statement *statement, List *folds)
{
	StringInfoData parts;

	initStringInfo(&parts);
	foreach_ptr(CedFold, fold, folds)
		appendStringInfo(&parts, "%s%s", parts.len > 0 ? "," : "", fold->parts);
	return psprintf(
		"jsonb_array_elements($%d) AS w (w), jsonb_array_elements(w.w) AS p (p)",
		bind_value(statement, JSONBOID,
				   DirectFunctionCall1(jsonb_in, CStringGetDatum(psprintf("[%s]", parts.data)))));
}

static Statement *
begin_statement(const CedRollupWork *work, List *folds)
{
	Statement *statement = palloc(sizeof(Statement));

	*statement = (Statement){.work = work, .shape = &work->shape};
	if (folds != NIL)
		statement->elements = bind_parts(statement, folds);
	return statement;
}

static const CedShapeColumn *
column_at(const Statement *statement, int number)
{
	return list_nth(statement->shape->columns, number - 1);
}

static Oid
time_type(const Statement *statement)
{
	return ced_table_time_column(statement->work->definition.source)->codec.type;
}

/* An end that the type cannot hold becomes its infinity, which may then lie outside the span. */
static const char *
within(Statement *statement, const char *expr, Oid type, const CedSpans *spans)
{
	StringInfoData sql;

	Assert(spans->count <= CED_SPANS_PER_STATEMENT);
	initStringInfo(&sql);
	for (const CedSpan *span = spans->items; span < spans->items + spans->count; span++)
	{
		Datum low = ced_time_datum(type, span->low);
		Datum high = ced_time_datum(type, span->high);

		appendStringInfo(
			&sql, "%s%s %s $%d", sql.len > 0 ? " OR " : "", expr,
			ced_datum_number(type, low) < span->low ? ">" : ">=", bind_value(statement, type, low));
		appendStringInfo(&sql, " AND %s %s $%d", expr,
						 ced_datum_number(type, high) > span->high ? "<" : "<=",
						 bind_value(statement, type, high));
	}
	return sql.len > 0 ? psprintf("(%s)", sql.data) : "false";
}

static const char *
label_sql(const Statement *statement)
{
	return column_at(statement, statement->shape->label)->sql;
}

/* FROM and WHERE.  The times let the scan skip rows, whatever the window's expression is. */
static const char *
selected_rows(Statement *statement, const CedSelection *selection)
{
	CedSpans times = {0};

	ced_spans_add_all(&times, &selection->times);
	ced_spans_limit(&times, CED_SPANS_PER_STATEMENT);
	return psprintf(
		"FROM ONLY %s AS s WHERE %s AND %s AND %s",
		ced_quoted_relation(statement->work->rollup->source),
		within(statement, statement->shape->time, time_type(statement), &times),
		within(statement, label_sql(statement), statement->work->windows->type, &selection->labels),
		statement->shape->condition);
}

/* The value of a shape's column in part "p" */
static const char *
stored_value(const Statement *statement, int number)
{
	return psprintf("(p ->> %d)::%s", HEAD + number - 1, column_at(statement, number)->type);
}

static const char *
own_column(const Statement *statement, AttrNumber position)
{
	return quote_identifier(get_attname(statement->work->rollup->relid, position, false));
}

/* Whether row "s", of the source or the rollup, is in a closed group.  Arrays make NULLs equal. */
static const char *
in_closed_group(const Statement *statement, bool is_own_row)
{
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfo(&sql, "EXISTS (SELECT FROM %s WHERE p ->> 0 = '" CLOSED "'",
					 statement->elements);
	for (int i = 1; i <= statement->shape->nkeys; i++)
		appendStringInfo(
			&sql, " AND ARRAY[%s] OPERATOR(pg_catalog.=) ARRAY[%s]",
			is_own_row ? psprintf("s.%s", own_column(statement, column_at(statement, i)->position))
					   : column_at(statement, i)->sql,
			stored_value(statement, i));
	return psprintf("%s)", sql.data);
}

static const char *
series_sql(const Statement *statement)
{
	return psprintf("ROW(%s)::text COLLATE \"C\"", statement->shape->series);
}

static const char *
at_closed_time(const Statement *statement)
{
	const char *type = format_type_be(time_type(statement));

	return psprintf("EXISTS (SELECT FROM %s WHERE p ->> 0 = %s AND %s = %s"
					" AND %s BETWEEN (p ->> 1)::%s AND (p ->> 2)::%s)",
					statement->elements, series_sql(statement),
					stored_value(statement, statement->shape->label), label_sql(statement),
					statement->shape->time, type, type);
}

/* This and the next may be true for a key that looks like the mark, which only costs time. */
bool
ced_parts_close_times(const char *parts)
{
	return strstr(parts, "[\"(") != NULL;
}

static bool
has_closed_groups(const CedRollupWork *work, List *folds)
{
	foreach_ptr(CedFold, fold, work->shape.shows_groups ? folds : NIL)
		if (strstr(fold->parts, "[\"" CLOSED "\"") != NULL)
			return true;
	return false;
}

static bool
has_closed_times(List *folds)
{
	foreach_ptr(CedFold, fold, folds)
		if (ced_parts_close_times(fold->parts))
			return true;
	return false;
}

static const char *
counted_rows(Statement *statement, const CedSelection *selection)
{
	const char *sql = selected_rows(statement, selection);

	if (selection->has_closed_rows && has_closed_groups(statement->work, selection->folds))
		sql = psprintf("%s AND NOT %s", sql, in_closed_group(statement, false));
	if (selection->has_closed_rows && has_closed_times(selection->folds))
		sql = psprintf("%s AND NOT %s", sql, at_closed_time(statement));
	return sql;
}

/* The planner expects a hundred parts, and there may be many thousands. */
static int
prefer_hashing(const Statement *statement)
{
	int level = NewGUCNestLevel();

	if (statement->elements != NULL)
		set_config_option("enable_nestloop", "off", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE,
						  true, 0, false);
	return level;
}

static uint64
run(Statement *statement, const char *sql)
{
	int level = prefer_hashing(statement);
	uint64 rows = ced_run_sql(sql, statement->count, statement->types, statement->values,
							  statement->work->snapshot);

	AtEOXact_GUC(false, level);
	return rows;
}

static int64
number_at(const SPITupleTable *table, uint64 row, int column, Oid type)
{
	bool is_null;
	Datum value = SPI_getbinval(table->vals[row], table->tupdesc, column, &is_null);

	if (is_null)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("a part of a rollup has no window"));
	return ced_datum_number(type, value);
}

/* For a query that returns a label, and then either parts or two times */
static List *
fetch_folds(Statement *statement, const char *sql)
{
	MemoryContext caller = CurrentMemoryContext;
	int level = prefer_hashing(statement);
	List *folds = NIL;
	SPIPlanPtr plan;

	SPI_connect();
	plan = SPI_prepare(psprintf("%s ORDER BY 1", sql), statement->count, statement->types);
	if (plan == NULL ||
		SPI_execute_snapshot(plan, statement->values, NULL, statement->work->snapshot,
							 InvalidSnapshot, false, true, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not run: %s", sql);
	MemoryContextSwitchTo(caller);
	for (uint64 row = 0; row < SPI_processed; row++)
	{
		CedFold *fold = palloc0(sizeof(CedFold));

		fold->label = number_at(SPI_tuptable, row, 1, statement->work->windows->type);
		if (SPI_tuptable->tupdesc->natts == 2)
			fold->parts = SPI_getvalue(SPI_tuptable->vals[row], SPI_tuptable->tupdesc, 2);
		else
			fold->times = (CedSpan){number_at(SPI_tuptable, row, 2, time_type(statement)),
									number_at(SPI_tuptable, row, 3, time_type(statement))};
		folds = lappend(folds, fold);
	}
	SPI_finish();
	AtEOXact_GUC(false, level);
	return folds;
}

CedSelection
ced_select_windows(const CedRollupWork *work, const CedSpans *labels)
{
	CedSelection selection = {.labels = *labels};

	for (int i = 0; i < labels->count; i++)
	{
		CedSpan times = ced_windows_times(work->windows, labels->items[i]);

		ced_spans_add(&selection.times, times.low, times.high);
	}
	return selection;
}

static List *
find_rows(Statement *statement, const CedSelection *selection, const char *condition)
{
	const char *time = statement->shape->time;

	if (selection->times.count == 0 || selection->labels.count == 0)
		return NIL;
	return fetch_folds(statement, psprintf("SELECT %s, min(%s), max(%s) %s AND %s GROUP BY 1",
										   label_sql(statement), time, time,
										   selected_rows(statement, selection), condition));
}

List *
ced_query_rows(const CedRollupWork *work, const CedSelection *selection)
{
	return find_rows(begin_statement(work, NIL), selection, "true");
}

List *
ced_query_closed_rows(const CedRollupWork *work, const CedSelection *selection)
{
	CedSelection overlap = *selection;
	CedSpans lost = {0};
	List *found = NIL;
	Statement *statement;

	if (has_closed_groups(work, selection->folds))
	{
		statement = begin_statement(work, selection->folds);
		found = find_rows(statement, selection, in_closed_group(statement, false));
	}
	if (!has_closed_times(selection->folds))
		return found;

	/* As a rule the source has no row at these times, and the scan reads nothing. */
	foreach_ptr(CedFold, fold, selection->folds)
		ced_spans_add(&lost, fold->times.low, fold->times.high);
	overlap.times = ced_spans_intersect(&lost, &overlap.times);
	statement = begin_statement(work, selection->folds);
	return list_concat(found, find_rows(statement, &overlap, at_closed_time(statement)));
}

/*
 * An expression that is the same for two times if no row stays between them.  A part must not
 * close the time of a row that it lacks, so only those with the same run are merged.
 */
static const char *
run_of(Statement *statement, const char *time, const CedSpans *going)
{
	StringInfoData sql;

	initStringInfo(&sql);
	for (int i = 0; i < going->count; i++)
	{
		CedSpans one = ced_spans_of(going->items[i]);
		const char *condition = within(statement, time, time_type(statement), &one);

		appendStringInfo(&sql, " WHEN %s THEN $%d", condition, statement->count - 1);
	}
	return sql.len > 0 ? psprintf("CASE%s ELSE %s END", sql.data, time) : time;
}

/*
 * A query with a row for each group, or for each series of a group.  Its columns are those of a
 * part, the number of the shape's columns that all its parts had, and whether the source has rows.
 */
static const char *
merged_parts(Statement *statement, const CedSelection *selection, bool by_series, bool closes_times)
{
	const CedRollupShape *shape = statement->shape;
	const char *type = format_type_be(time_type(statement));
	StringInfo fresh = makeStringInfo();
	StringInfo stored = makeStringInfo();
	StringInfo merged = makeStringInfo();
	StringInfo keys = makeStringInfo();

	Assert(shape->folds && (by_series || !closes_times));
	if (closes_times)
		appendStringInfo(fresh, "%s AS series, min(%s) AS low, max(%s) AS high",
						 series_sql(statement), shape->time, shape->time);
	else
		appendStringInfo(fresh, "NULL::text AS series, NULL::%s AS low, NULL::%s AS high", type,
						 type);
	for (int i = 1; i <= list_length(shape->columns); i++)
	{
		const CedShapeColumn *column = column_at(statement, i);

		appendStringInfo(fresh, ", %s AS c%d", column->sql, i);
		appendStringInfo(stored, ", %s", stored_value(statement, i));
		appendStringInfo(merged, ", %s AS c%d",
						 i <= shape->nkeys ? psprintf("c%d", i) : column->merge, i);
		if (i <= shape->nkeys)
			appendStringInfo(keys, "%s%d", i > 1 ? ", " : "", HEAD + i);
	}
	appendStringInfo(fresh, ", %d AS width, true AS is_live %s GROUP BY %s",
					 list_length(shape->columns), counted_rows(statement, selection), keys->data);
	if (closes_times && shape->series[0] != '\0')
		appendStringInfo(fresh, ", %s", shape->series);
	if (closes_times && selection->times.count > 1)
		appendStringInfo(fresh, ", %s", run_of(statement, shape->time, &selection->times));
	if (statement->elements != NULL)
		appendStringInfo(fresh,
						 " UNION ALL SELECT p ->> 0, (p ->> 1)::%s, (p ->> 2)::%s%s,"
						 " jsonb_array_length(p) - %d, false FROM %s"
						 " WHERE p ->> 0 IS DISTINCT FROM '" CLOSED "'",
						 type, type, stored->data, HEAD, statement->elements);
	if (by_series)
		appendStringInfo(keys, ", series, %s", run_of(statement, "low", &selection->times));
	return psprintf(
		"SELECT %s AS series, min(low) AS low, max(high) AS high%s, min(width) AS width,"
		" bool_or(is_live) AS is_live"
		" FROM (SELECT %s) AS parts GROUP BY %s",
		by_series ? "series" : "NULL", merged->data, fresh->data, keys->data);
}

static void
delete_rows(const CedRollupWork *work, const CedSelection *selection)
{
	bool keeps_some = has_closed_groups(work, selection->folds);
	Statement *statement = begin_statement(work, keeps_some ? selection->folds : NIL);

	run(statement,
		psprintf("DELETE FROM ONLY %s AS s WHERE %s%s%s", ced_quoted_relation(work->rollup->relid),
				 within(statement, own_column(statement, work->definition.window),
						work->windows->type, &selection->labels),
				 keeps_some ? " AND NOT " : "",
				 keeps_some ? in_closed_group(statement, true) : ""));
}

/*
 * A row that the rollup's own retention or cap has dropped does not come back from parts alone:
 * a rollup above would have to hold it.  Returns a condition on merged parts.
 */
static const char *
is_wanted(Statement *statement, const CedSelection *selection)
{
	CedTable *own = ced_table_open(statement->work->rollup->relid, AccessShareLock);
	bool drops_rows = own->options.retention != NULL || own->options.max_size > 0;
	StringInfo theirs = makeStringInfo();
	StringInfo ours = makeStringInfo();

	ced_table_close(own);
	if (!drops_rows || !statement->shape->shows_groups)
		return "true";
	for (int i = 1; i <= statement->shape->nkeys; i++)
	{
		appendStringInfo(ours, "%sARRAY[c%d]", i > 1 ? ", " : "", i);
		appendStringInfo(theirs, "%sARRAY[%s]", i > 1 ? ", " : "", stored_value(statement, i));
	}
	return psprintf(
		"is_live OR (%s) OPERATOR(pg_catalog.=) ANY (SELECT %s FROM %s)", ours->data, theirs->data,
		bind_parts(statement, ced_query_close_groups(statement->work, &selection->labels)));
}

uint64
ced_query_compute(const CedRollupWork *work, const CedSelection *selection)
{
	const CedRollupShape *shape = &work->shape;
	Statement *statement = begin_statement(work, selection->folds);
	StringInfoData sql;

	/* The table's columns may have been renamed, so they go by their places. */
	initStringInfo(&sql);
	appendStringInfo(&sql, "INSERT INTO %s ", ced_quoted_relation(work->rollup->relid));
	for (int i = 1; i <= work->definition.columns->natts; i++)
		appendStringInfo(&sql, "%s%s", i > 1 ? ", " : "(", own_column(statement, (AttrNumber) i));
	if (selection->folds != NIL && shape->folds)
		appendStringInfo(
			&sql, ") SELECT %s FROM (SELECT %s FROM (%s) AS merged WHERE %s) AS finals WHERE %s",
			shape->final_outputs, shape->finals, merged_parts(statement, selection, false, false),
			is_wanted(statement, selection), shape->final_condition);
	else
		appendStringInfo(&sql, ") SELECT %s %s %s", shape->outputs,
						 counted_rows(statement, selection), shape->grouping);
	delete_rows(work, selection);
	return run(statement, sql.data);
}

List *
ced_query_fold(const CedRollupWork *work, const CedSelection *selection, bool closes_times)
{
	Statement *statement = begin_statement(work, selection->folds);
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfo(&sql,
					 "SELECT label, pg_catalog.jsonb_agg(part)::text FROM (SELECT c%d AS label,"
					 " pg_catalog.to_jsonb((ARRAY[series, low::text, high::text",
					 work->shape.label);
	for (int i = 1; i <= list_length(work->shape.columns); i++)
		appendStringInfo(&sql, ", c%d::text COLLATE \"C\"", i);
	appendStringInfo(
		&sql, "])[1:%d + width]) AS part FROM (%s) AS merged", HEAD,
		merged_parts(statement, selection, true, closes_times && work->shape.closes_times));
	if (statement->elements != NULL)
		appendStringInfo(&sql, " UNION ALL SELECT %s, p FROM %s WHERE p ->> 0 = '" CLOSED "'",
						 stored_value(statement, work->shape.label), statement->elements);
	return fetch_folds(statement, psprintf("%s) AS parts GROUP BY 1", sql.data));
}

List *
ced_query_close_groups(const CedRollupWork *work, const CedSpans *labels)
{
	Statement *statement = begin_statement(work, NIL);
	const char *window = own_column(statement, work->definition.window);
	StringInfoData sql;

	Assert(work->shape.shows_groups);
	initStringInfo(&sql);
	appendStringInfo(&sql, "SELECT %s, pg_catalog.jsonb_agg(ARRAY['" CLOSED "', NULL, NULL",
					 window);
	for (int i = 1; i <= work->shape.nkeys; i++)
		appendStringInfo(&sql, ", %s::text COLLATE \"C\"",
						 own_column(statement, column_at(statement, i)->position));
	appendStringInfo(&sql, "])::text FROM ONLY %s WHERE %s GROUP BY 1",
					 ced_quoted_relation(work->rollup->relid),
					 within(statement, window, work->windows->type, labels));
	return fetch_folds(statement, sql.data);
}

char *
ced_query_open_times(const char *parts)
{
	MemoryContext caller = CurrentMemoryContext;
	char *opened;

	SPI_connect();
	if (SPI_execute_with_args("SELECT coalesce(pg_catalog.jsonb_agg(CASE WHEN p ->> 0 = '" CLOSED
							  "' THEN p"
							  " ELSE jsonb '[null, null, null]' || (p - 0 - 0 - 0) END), '[]')"
							  " FROM jsonb_array_elements($1::jsonb) AS p",
							  1, (Oid[]){TEXTOID}, (Datum[]){CStringGetTextDatum(parts)}, NULL,
							  true, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not read the parts of a rollup");
	opened =
		MemoryContextStrdup(caller, SPI_getvalue(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1));
	SPI_finish();
	return opened;
}
