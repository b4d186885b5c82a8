/*
 * keys.c
 *		Finds the duplicates in a table, to refuse a key or to remove them.
 */
#include "postgres.h"

#include "access/xact.h"
#include "foreign/foreign.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "ddl/keys.h"
#include "lock/lock.h"
#include "server/sql.h"
#include "store/fill.h"
#include "store/row_reader.h"
#include "write/key_lookup.h"
#include "write/row_lock.h"
#include "write/rows.h"
#include "write/writer.h"

#define CHANGE_HINT                                                                                \
	"To keep one row of each key, drop option \"duplicates\", make the change, and call ced.deduplicate()."

typedef struct Search
{
	CedTable *table;
	TupleTableSlot *slot;
	CedWriter *writer; /* deletes the duplicates; without it, the first is an error */
	MemoryContext row_context;
	const char *hint;
	int64 count;
} Search;

/* Without a row's address, only its values can tell it from the other. */
static char *
example_delete(const CedTable *table)
{
	const char *name = ced_quoted_relation(table->relid);
	const char *time = quote_identifier(ced_table_column_name(table, table->layout.time_column));
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfo(&sql, "DELETE FROM ONLY %s AS a USING ONLY %s AS b WHERE a.%s = b.%s", name,
					 name, time, time);
	for (int i = 0; i < table->layout.nseries_columns; i++)
	{
		const char *series =
			quote_identifier(ced_table_column_name(table, (int) table->layout.series_columns[i]));

		appendStringInfo(&sql, " AND a.%s IS NOT DISTINCT FROM b.%s", series, series);
	}
	appendStringInfoString(&sql, " AND a.* *< b.*;");
	return sql.data;
}

/* Merges forget the order of writing, so a correction cannot be told from what it corrects. */
static void
report_difference(const CedTable *table, const TupleTableSlot *slot, int column)
{
	const char *values = ced_key_values(table, slot);

	ereport(
		ERROR, errcode(ERRCODE_UNIQUE_VIOLATION),
		errmsg("rows of table \"%s\" have the same key, but differ in column \"%s\"",
			   RelationGetRelationName(table->rel), ced_table_column_name(table, column)),
		values != NULL ? errdetail("The key is (%s)=(%s).", ced_key_names(table), values) : 0,
		errhint(
			"Delete the rows that should go, then call ced.deduplicate() again. "
			"This keeps any one version of each row, unless you replace its last condition with a rule of your own: %s",
			example_delete(table)),
		errtable(table->rel));
}

static void
handle_duplicate(Search *search, const CedSegmentInfo *segment, CedRowReader *reader, int row,
				 const CedFound *found)
{
	const CedBatch *page = ced_key_index_page(found->index, found->row);
	MemoryContext caller = MemoryContextSwitchTo(search->row_context);
	CedRowTrail kept;
	CedRowTrail copy;
	int column;

	ced_row_reader_store(reader, row, search->slot);
	if (search->writer == NULL)
		ced_key_report_duplicate(search->table, search->slot, search->hint);
	column = ced_row_find_difference(search->table, search->slot, page, found->row % CED_PAGE_ROWS);
	if (column >= 0)
		report_difference(search->table, search->slot, column);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(search->row_context);

	/* An older snapshot may show rows that have since been merged or changed. */
	kept.seen = (CedRowId){ced_writer_number_segment(search->writer, found->segment), found->row};
	copy.seen = (CedRowId){ced_writer_number_segment(search->writer, segment),
						   reader->page * CED_PAGE_ROWS + row};
	if (ced_row_lock(search->writer, &kept, CED_SHARED, LockWaitBlock) == CED_ROW_FREE &&
		ced_row_lock_to_change(search->writer, &copy) == CED_ROW_FREE)
		search->count += ced_writer_delete_locked(search->writer, &copy);
}

/* A search for a key always leads to the same row, so any other row with it is a duplicate. */
static void
search_rows(Search *search, CedTableReader *rows)
{
	const CedLayout *layout = &search->table->layout;
	CedKeyLookup *lookup = ced_key_lookup_create(search->table, rows->list->snapshot);
	CedVector **series = palloc(layout->nseries_columns * sizeof(CedVector *));
	CedKey key;

	initStringInfo(&key.series);
	while (ced_table_reader_next(rows, NULL))
	{
		CedRowReader *reader = rows->reader;
		CedFound found;

		for (int i = 0; i < layout->nseries_columns; i++)
			series[i] = reader->vectors[layout->series_columns[i]];
		ced_series_of_vectors(search->table, series, rows->row, &key.series);
		key.time = ced_vector_integer(reader->vectors[layout->time_column], rows->row);
		found = ced_key_lookup_find(lookup, &key);
		if (found.segment == NULL)
			ced_damaged(reader->segment->source->name, "Its rows are out of order.");
		if (found.row != (uint32) (reader->page * CED_PAGE_ROWS + rows->row) ||
			memcmp(&found.segment->id, &rows->segment->id, sizeof(pg_uuid_t)) != 0)
			handle_duplicate(search, rows->segment, reader, rows->row, &found);
	}
}

static int64
search_table(Relation rel, Snapshot snapshot, bool removes, const char *hint)
{
	MemoryContext whole =
		AllocSetContextCreate(CurrentMemoryContext, "ced duplicates", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(whole);
	Search search = {.table = ced_table_describe(rel), .hint = hint};
	CedTableReader rows = ced_table_reader_begin(search.table, snapshot);

	ced_key_check_types(search.table);
	ced_fill_load(search.table);
	search.slot =
		MakeSingleTupleTableSlot(CreateTupleDescCopy(RelationGetDescr(rel)), &TTSOpsVirtual);
	search.row_context = AllocSetContextCreate(whole, "ced row", ALLOCSET_DEFAULT_SIZES);
	search.writer = removes ? ced_writer_get(rel, whole, GetCurrentCommandId(true)) : NULL;
	search_rows(&search, &rows);
	if (removes)
		ced_writer_end(search.writer);
	MemoryContextSwitchTo(caller);
	ced_table_reader_end(&rows);
	MemoryContextDelete(whole);
	return search.count;
}

List *
ced_keys_remember(Oid relid)
{
	CedTableOptions options = ced_table_parse_options(GetForeignTable(relid)->options);
	List *names = options.duplicates != CED_DUPLICATES_KEEP ? list_make1(makeString("")) : NIL;

	foreach_ptr(char, name, names != NIL ? options.series_columns : NIL)
		names = lappend(names, makeString(name));
	return names;
}

/* More columns in a key make no new duplicates. */
void
ced_keys_validate(Relation rel, List *before)
{
	List *now = ced_keys_remember(RelationGetRelid(rel));

	if (now != NIL && (before == NIL || list_difference(before, now) != NIL))
		search_table(rel, GetLatestSnapshot(), false,
					 before == NIL
						 ? "Remove the duplicates with ced.deduplicate(), then add the key."
						 : CHANGE_HINT);
}

void
ced_keys_recheck(Relation rel)
{
	if (ced_keys_remember(RelationGetRelid(rel)) != NIL)
		search_table(rel, GetLatestSnapshot(), false, CHANGE_HINT);
}

PG_FUNCTION_INFO_V1(ced_deduplicate);

Datum
ced_deduplicate(PG_FUNCTION_ARGS)
{
	int64 count = 0;

	PreventCommandIfReadOnly("ced.deduplicate()");
	foreach_oid(relid, ced_owned_tables(PG_GETARG_OID(0), RowExclusiveLock))
	{
		CedTable *table = ced_table_open(relid, NoLock);

		ced_writer_check_idle(table->rel, "ced.deduplicate()");
		ced_lock_out_writers(table->relid);
		CommandCounterIncrement();
		count += search_table(table->rel, GetTransactionSnapshot(), true, NULL);
		ced_table_close(table);
	}
	CommandCounterIncrement();
	PG_RETURN_INT64(count);
}
