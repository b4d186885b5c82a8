/*
 * dump.c
 *		Carries segments through pg_dump, which skips the rows of foreign tables.
 *
 * The table ced.dump is always empty.  It is registered as configuration, with
 * a "filter" that appends the rows of ced.export().  On restore its trigger
 * inserts the rows of each segment into their table, by column name.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "commands/tablecmds.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "funcapi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "parser/analyze.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/varlena.h"

#include "catalog.h"
#include "damage.h"
#include "store/dump.h"
#include "store/segments.h"
#include "store/writer.h"

/* The columns of ced.dump */
enum
{
	DUMP_RELATION,
	DUMP_ENCODING,
	DUMP_COLUMNS, /* the segment's, with NULL for a dropped one; then those that have a fill */
	DUMP_FILLS,
	DUMP_DELETED,
	DUMP_DATA,
	DUMP_NATTS
};

typedef struct Export
{
	List *tables; /* the first is being exported */
	CedSegmentList *segments;
	int next;
} Export;

typedef struct Array
{
	int count;
	Datum *items;
	bool *nulls;
} Array;

static post_parse_analyze_hook_type next_analyze_hook;

/* In this transaction */
static bool has_exported = false;
static bool has_scanned = false;

static bool
client_is_pg_dump(void)
{
	return strcmp(application_name, "pg_dump") == 0;
}

static void
check_one_route(void)
{
	if (has_exported && has_scanned)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("this dump would hold the rows of ced_fdw tables twice"),
				errhint("Leave out --include-foreign-data, or add --exclude-table-data=ced.dump."));
}

static void
at_transaction_end(XactEvent event, void *arg)
{
	has_exported = has_scanned = false;
}

void
ced_dump_check_scan(Relation rel)
{
	has_scanned = true;
	check_one_route();

	/* pg_dump reads a foreign table without ONLY, and then reads its children again. */
	if (rel->rd_rel->relhassubclass && client_is_pg_dump())
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("this dump would hold the rows of the children of \"%s\" twice",
					   RelationGetRelationName(rel)),
				errhint("Dump the whole database, without --include-foreign-data."));
}

/* pg_dump looks up the patterns of -t and -n with this operator. */
static void
warn_of_partial_dump(ParseState *pstate, Query *query, JumbleState *jumble)
{
	static bool warned = false;

	if (next_analyze_hook != NULL)
		next_analyze_hook(pstate, query, jumble);
	if (warned || !client_is_pg_dump() ||
		strstr(pstate->p_sourcetext, "OPERATOR(pg_catalog.~)") == NULL)
		return;
	warned = true;
	if (ced_all_tables() != NIL)
		ereport(
			WARNING,
			errmsg("a dump of chosen tables or schemas holds no rows of ced_fdw tables, unless it "
				   "uses --include-foreign-data"),
			errdetail("A dump that only excludes some holds the rows of all ced_fdw tables."));
}

void
ced_dump_init(void)
{
	RegisterXactCallback(at_transaction_end, NULL);
	next_analyze_hook = post_parse_analyze_hook;
	post_parse_analyze_hook = warn_of_partial_dump;
}

static Datum
array_datum(const Array *array, Oid type)
{
	return PointerGetDatum(construct_md_array(array->items, array->nulls, 1, (int[]){array->count},
											  (int[]){1}, type, -1, false, TYPALIGN_INT));
}

static void
export_columns(CedTable *table, const CedSegmentInfo *segment, Datum *values)
{
	int most = segment->ncolumns + table->ncolumns;
	Array names = {0, palloc(most * sizeof(Datum)), palloc0(most)};
	Array fills = {0, palloc(most * sizeof(Datum)), NULL};

	for (; names.count < segment->ncolumns; names.count++)
	{
		int column = ced_table_find_column(table, segment->attnums[names.count]);

		names.nulls[names.count] = column < 0;
		if (column >= 0)
			names.items[names.count] = CStringGetTextDatum(ced_table_column_name(table, column));
	}
	ced_manifest_load_fills(table);
	for (int i = 0; i < table->ncolumns; i++)
	{
		const CedTableColumn *column = &table->columns[i];

		if (column->fill == NULL || ced_segment_find_column(segment, column->attnum) >= 0)
			continue;
		names.items[names.count++] = CStringGetTextDatum(ced_table_column_name(table, i));
		fills.items[fills.count++] =
			PointerGetDatum(ced_fill_to_bytes(column->codec.kind, column->fill));
	}
	values[DUMP_COLUMNS] = array_datum(&names, TEXTOID);
	values[DUMP_FILLS] = array_datum(&fills, BYTEAOID);
}

static HeapTuple
export_segment(Oid relid, const CedSegmentList *list, int number, TupleDesc desc)
{
	CedTable *table = ced_table_open(relid, NoLock);
	const CedSegmentInfo *segment = &list->items[number];
	CedSource *source = ced_store_source(table, segment, list->snapshot);
	bool nulls[DUMP_NATTS] = {[DUMP_DELETED] = segment->deleted == NULL};
	Datum values[DUMP_NATTS];
	StringInfoData bytes;

	initStringInfo(&bytes);
	appendStringInfoSpaces(&bytes, VARHDRSZ);
	ced_store_read_all(source, &bytes);
	SET_VARSIZE(bytes.data, bytes.len);

	/* Damage must fail the backup, not its restore. */
	ced_segment_verify(
		ced_segment_open(ced_memory_source(source->name, VARDATA(bytes.data), source->size),
						 segment->checksum),
		-1);

	values[DUMP_RELATION] = CStringGetTextDatum(quote_qualified_identifier(
		get_namespace_name(RelationGetNamespace(table->rel)), RelationGetRelationName(table->rel)));
	values[DUMP_ENCODING] = CStringGetTextDatum(GetDatabaseEncodingName());
	export_columns(table, segment, values);
	if (segment->deleted != NULL)
		values[DUMP_DELETED] = PointerGetDatum(
			cstring_to_text_with_len((char *) segment->deleted, CED_BITMAP_BYTES(segment->nrows)));
	values[DUMP_DATA] = PointerGetDatum(bytes.data);
	ced_table_close(table);
	return heap_form_tuple(desc, values, nulls);
}

/* NULL if the table has been dropped meanwhile. */
static CedSegmentList *
list_for_export(Oid relid)
{
	Relation rel = try_table_open(relid, AccessShareLock);
	CedSegmentList *list;

	if (rel == NULL)
		return NULL;
	list = ced_manifest_list(relid, GetActiveSnapshot());
	if (list->count > 0 && pg_class_aclcheck(relid, GetUserId(), ACL_SELECT) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FOREIGN_TABLE, RelationGetRelationName(rel));
	table_close(rel, NoLock);
	return list;
}

PG_FUNCTION_INFO_V1(ced_export);
PG_FUNCTION_INFO_V1(ced_import);

/* One segment a call, so that a dump needs no room for all of them. */
Datum
ced_export(PG_FUNCTION_ARGS)
{
	bool first = SRF_IS_FIRSTCALL();
	FuncCallContext *call = first ? SRF_FIRSTCALL_INIT() : SRF_PERCALL_SETUP();
	MemoryContext caller = MemoryContextSwitchTo(call->multi_call_memory_ctx);
	Export *export = call->user_fctx;

	if (first)
	{
		has_exported = true;
		check_one_route();
		export = call->user_fctx = palloc0(sizeof(Export));
		export->tables = lcons_oid(InvalidOid, ced_all_tables());
		get_call_result_type(fcinfo, NULL, &call->tuple_desc);
	}
	while (export->tables != NIL &&
		   (export->segments == NULL || export->next == export->segments->count))
	{
		export->tables = list_delete_first(export->tables);
		export->segments =
			export->tables != NIL ? list_for_export(linitial_oid(export->tables)) : NULL;
		export->next = 0;
	}
	MemoryContextSwitchTo(caller);

	if (export->tables == NIL)
		SRF_RETURN_DONE(call);
	export->segments->snapshot = GetActiveSnapshot();
	SRF_RETURN_NEXT(call,
					HeapTupleGetDatum(export_segment(linitial_oid(export->tables), export->segments,
													 export->next++, call->tuple_desc)));
}

static Array
read_array(Datum datum, Oid type)
{
	Array array;

	deconstruct_array(DatumGetArrayTypeP(datum), type, -1, false, TYPALIGN_INT, &array.items,
					  &array.nulls, &array.count);
	return array;
}

/* Gives "table" the dumped fills, and returns the segment's column for each of its own. */
static int *
import_columns(CedTable *table, const CedSegment *segment, const Datum *values)
{
	Array names = read_array(values[DUMP_COLUMNS], TEXTOID);
	Array fills = read_array(values[DUMP_FILLS], BYTEAOID);
	int stored = (int) segment->footer->n_columns;
	int *map = memset(palloc(table->ncolumns * sizeof(int)), -1, table->ncolumns * sizeof(int));

	if (names.count != stored + fills.count)
		ced_damaged(segment->source->name, "The segment has other columns than the dump says.");
	for (int i = 0; i < names.count; i++)
	{
		char *name = names.nulls[i] ? NULL : TextDatumGetCString(names.items[i]);
		int column =
			name != NULL ? ced_table_find_column(table, get_attnum(table->relid, name)) : -1;

		if (name != NULL && column < 0)
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
					errmsg("column \"%s\" of relation \"%s\" does not exist", name,
						   RelationGetRelationName(table->rel)));
		if (column >= 0 && i < stored)
			map[column] = i;
		else if (column >= 0 && !fills.nulls[i - stored])
			table->columns[column].fill = ced_fill_from_bytes(
				table->columns[column].codec.kind, DatumGetByteaPP(fills.items[i - stored]));
	}
	return map;
}

static CedRowReader *
open_dumped_segment(Relation rel, const Datum *values, const bool *nulls)
{
	CedTable *table = ced_table_describe(rel);
	const bytea *data = DatumGetByteaPP(values[DUMP_DATA]);
	CedSource *source = ced_memory_source(
		psprintf("a dumped segment of table \"%s\"", RelationGetRelationName(rel)),
		VARDATA_ANY(data), VARSIZE_ANY_EXHDR(data));
	CedSegment *segment = ced_segment_open(source, ced_segment_stated_checksum(source));
	int encoding = pg_char_to_encoding(TextDatumGetCString(values[DUMP_ENCODING]));
	const bytea *deleted = nulls[DUMP_DELETED] ? NULL : DatumGetByteaPP(values[DUMP_DELETED]);
	size_t bytes = CED_BITMAP_BYTES(segment->footer->rows);

	if (!PG_VALID_BE_ENCODING(encoding) || (deleted != NULL && VARSIZE_ANY_EXHDR(deleted) != bytes))
		ced_damaged(source->name, "The encoding or the list of deleted rows is impossible.");

	/* Even in the same encoding, this has the text checked. */
	for (int i = 0; i < table->ncolumns; i++)
		table->columns[i].codec.encoding = encoding;
	return ced_row_reader_create(
		table, segment, import_columns(table, segment, values),
		deleted != NULL ? memcpy(palloc(bytes), VARDATA_ANY(deleted), bytes) : NULL);
}

static void
import_segment(Relation rel, const Datum *values, const bool *nulls)
{
	EState *estate = CreateExecutorState();
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
	CedRowReader *reader = open_dumped_segment(rel, values, nulls);
	CedWriter *writer = ced_writer_get(rel, estate->es_query_cxt, GetCurrentCommandId(true));
	TupleTableSlot *slot = ExecInitExtraTupleSlot(estate, RelationGetDescr(rel), &TTSOpsVirtual);
	ResultRelInfo *target = makeNode(ResultRelInfo);

	InitResultRelInfo(target, rel, 0, NULL, 0);
	MemoryContextSwitchTo(GetPerTupleMemoryContext(estate));
	while (ced_row_reader_next(reader))
		ced_foreach_row(row, &reader->rows)
		{
			ced_row_reader_store(reader, row, slot);
			if (rel->rd_att->constr != NULL)
				ExecConstraints(target, slot, estate);
			if (rel->rd_rel->relispartition)
				ExecPartitionCheck(target, slot, estate, true);
			ced_writer_insert(writer, slot);
			ResetPerTupleExprContext(estate);
		}
	ced_writer_flush(writer);
	MemoryContextSwitchTo(caller);
	ExecResetTupleTable(estate->es_tupleTable, false);
	FreeExecutorState(estate);
}

Datum
ced_import(PG_FUNCTION_ARGS)
{
	const TriggerData *trigger = (TriggerData *) fcinfo->context;
	Datum values[DUMP_NATTS];
	bool nulls[DUMP_NATTS];
	Relation rel;
	Oid relid;

	if (!CALLED_AS_TRIGGER(fcinfo) ||
		RelationGetRelid(trigger->tg_relation) != ced_catalog_oid("dump", false))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("ced.import() is the trigger of table ced.dump"));
	heap_deform_tuple(trigger->tg_trigtuple, RelationGetDescr(trigger->tg_relation), values, nulls);
	for (int i = 0; i < DUMP_NATTS; i++)
		if (nulls[i] && i != DUMP_DELETED)
			ereport(ERROR, errcode(ERRCODE_NOT_NULL_VIOLATION),
					errmsg("a dumped segment is incomplete"));

	relid = RangeVarGetRelidExtended(
		makeRangeVarFromNameList(textToQualifiedNameList(DatumGetTextPP(values[DUMP_RELATION]))),
		RowExclusiveLock, RVR_MISSING_OK, RangeVarCallbackOwnsRelation, NULL);
	if (!OidIsValid(relid) || !ced_is_our_table(relid))
	{
		ereport(WARNING, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("skipping rows of %s, which is not a ced_fdw table in this database",
					   TextDatumGetCString(values[DUMP_RELATION])));
		return PointerGetDatum(NULL);
	}
	rel = table_open(relid, NoLock);
	import_segment(rel, values, nulls);
	table_close(rel, NoLock);
	return PointerGetDatum(NULL);
}
