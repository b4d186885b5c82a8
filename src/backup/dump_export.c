/*
 * dump_export.c
 *		ced.export(): the rows of all tables, as segments for pg_dump.
 *
 * The segments are made afresh.  The stored ones still hold deleted rows and
 * dropped columns, which neither a dump nor a role with SELECT may reveal.
 *
 * pg_dump locks no foreign table, so one may have changed since the snapshot
 * under which its definition was dumped.  That must fail the dump.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/pg_foreign_table.h"
#include "catalog/pg_namespace.h"
#include "funcapi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "backup/dump.h"
#include "store/row_reader.h"
#include "store/segments.h"

typedef struct Export
{
	List *tables; /* those not yet begun */
	MemoryContext table_context;

	/* The current table */
	Oid relid;
	Datum name;
	Datum columns;
	CedSegmentList *segments;
	int segment;
	int page; /* the last that was exported of that segment, or -1 */
} Export;

/* A catalog's rows as pg_dump saw them: all, or those whose index starts with "key". */
static List *
dumped_rows(Oid catalog, Oid index, AttrNumber column, Oid key)
{
	Relation rel = table_open(catalog, AccessShareLock);
	List *rows = NIL;
	ScanKeyData scan_key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&scan_key, column, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(key));
	scan = systable_beginscan(rel, index, true, GetActiveSnapshot(), OidIsValid(key), &scan_key);
	while ((tuple = systable_getnext(scan)) != NULL)
		rows = lappend(rows, GETSTRUCT(heap_copytuple(tuple)));
	systable_endscan(scan);
	table_close(rel, AccessShareLock);
	return rows;
}

static void report_change(const FormData_pg_class *class) __attribute__((noreturn));

static void
report_change(const FormData_pg_class *class)
{
	ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			errmsg("table \"%s\" was altered or dropped during the dump", NameStr(class->relname)),
			errhint("Run the dump again."));
}

static Datum
dumped_name(const FormData_pg_class *class)
{
	const FormData_pg_namespace *schema = linitial(dumped_rows(
		NamespaceRelationId, NamespaceOidIndexId, Anum_pg_namespace_oid, class->relnamespace));

	return CStringGetTextDatum(
		quote_qualified_identifier(NameStr(schema->nspname), NameStr(class->relname)));
}

/* A column that was added since the snapshot has no name in the dump. */
static Datum
dumped_columns(const FormData_pg_class *class, const CedTable *table)
{
	Datum *names = palloc0(table->ncolumns * sizeof(Datum));
	bool *nulls = memset(palloc(table->ncolumns), true, table->ncolumns);
	ListCell *cell;

	foreach(cell, dumped_rows(AttributeRelationId, AttributeRelidNumIndexId,
							  Anum_pg_attribute_attrelid, table->relid))
	{
		const FormData_pg_attribute *then = lfirst(cell);
		CedCodec dumped;
		int column;

		if (then->attnum < 0 || then->attisdropped)
			continue;
		column = ced_table_find_column(table, then->attnum);
		ced_codec_init(&dumped, then->atttypid, then->atttypmod);
		if (column < 0 || dumped.type != table->columns[column].codec.type ||
			dumped.scale != table->columns[column].codec.scale)
			report_change(class);
		names[column] = CStringGetTextDatum(NameStr(then->attname));
		nulls[column] = false;
	}
	return PointerGetDatum(construct_md_array(names, nulls, 1, (int[]){table->ncolumns}, (int[]){1},
											  TEXTOID, -1, false, TYPALIGN_INT));
}

/* The table may belong to any wrapper: only ours have segments. */
static void
begin_table(Export *export, Oid relid)
{
	const FormData_pg_class *class =
		linitial(dumped_rows(RelationRelationId, ClassOidIndexId, Anum_pg_class_oid, relid));
	CedTable *table;

	export->relid = relid;
	export->segments = ced_manifest_list(relid, GetActiveSnapshot());
	export->segment = class->relpersistence == RELPERSISTENCE_TEMP ? export->segments->count : 0;
	export->page = -1;
	if (export->segment == export->segments->count)
		return;

	table = ced_table_open(relid, AccessShareLock);
	if (table == NULL)
		report_change(class);
	if (pg_class_aclcheck(relid, GetUserId(), ACL_SELECT) != ACLCHECK_OK)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for foreign table %s", NameStr(class->relname)),
				errhint("To dump only some tables, use -t or -n with --include-foreign-data."));

	/* A rewrite may have ended since the first listing, and then this one fails. */
	export->segments = ced_manifest_list(relid, GetActiveSnapshot());
	export->name = dumped_name(class);
	export->columns = dumped_columns(class, table);
	ced_table_close(table);
}

/* Moves on to a table that has rows left, if there is one. */
static bool
find_rows(Export *export)
{
	while (export->segments == NULL || export->segment == export->segments->count)
	{
		MemoryContext caller;

		if (export->tables == NIL)
			return false;
		MemoryContextReset(export->table_context);
		caller = MemoryContextSwitchTo(export->table_context);
		begin_table(export, ((Form_pg_foreign_table) linitial(export->tables))->ftrelid);
		MemoryContextSwitchTo(caller);
		export->tables = list_delete_first(export->tables);
	}
	return true;
}

/* Returns false if the batch is full before the segment ends. */
static bool
copy_segment(Export *export, CedTable *table, CedBatch *batch)
{
	CedRowReader *reader =
		ced_row_reader_open(table, &export->segments->items[export->segment], GetActiveSnapshot());

	reader->page = export->page;
	while (ced_row_reader_next(reader))
	{
		int count = ced_kernels->count(&reader->rows, 0, CED_PAGE_ROWS);

		if (ced_batch_full(batch) || batch->nrows + count > batch->max_rows)
			return false;
		ced_batch_reserve(batch, count);
		for (int i = 0; i < table->ncolumns; i++)
			ced_batch_copy_vector(batch, i, reader->vectors[i], &reader->rows);
		batch->nrows += count;
		export->page = reader->page;
	}
	export->segment++;
	export->page = -1;
	return true;
}

/* As many of the current table's rows as fit in a segment; NULL if none was live. */
static text *
next_segment(Export *export)
{
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext reading = AllocSetContextCreate(caller, "ced export", ALLOCSET_DEFAULT_SIZES);
	CedTable *table = ced_table_open(export->relid, NoLock);
	CedBatch *batch = ced_store_new_batch(table);
	bool has_room = true;
	StringInfoData bytes;

	MemoryContextSwitchTo(reading);
	while (has_room && export->segment < export->segments->count)
	{
		has_room = copy_segment(export, table, batch);
		MemoryContextReset(reading);
	}
	MemoryContextSwitchTo(caller);
	initStringInfo(&bytes);
	if (batch->nrows > 0)
		ced_segment_write(&bytes, batch, &table->layout);
	ced_table_close(table);
	return batch->nrows > 0 ? cstring_to_text_with_len(bytes.data, bytes.len) : NULL;
}

static void
begin_export(FunctionCallInfo fcinfo)
{
	FuncCallContext *call = SRF_FIRSTCALL_INIT();
	MemoryContext caller = MemoryContextSwitchTo(call->multi_call_memory_ctx);
	Export *export = call->user_fctx = palloc0(sizeof(Export));

	ced_dump_check_export();
	export->tables = dumped_rows(ForeignTableRelationId, ForeignTableRelidIndexId,
								 Anum_pg_foreign_table_ftrelid, InvalidOid);
	export->table_context =
		AllocSetContextCreate(CurrentMemoryContext, "ced exported table", ALLOCSET_DEFAULT_SIZES);
	get_call_result_type(fcinfo, NULL, &call->tuple_desc);
	MemoryContextSwitchTo(caller);
}

PG_FUNCTION_INFO_V1(ced_export);

/* One segment a call, so that a dump needs no room for all of them. */
Datum
ced_export(PG_FUNCTION_ARGS)
{
	bool nulls[CED_DUMP_NATTS] = {false};
	Datum values[CED_DUMP_NATTS] = {0};
	FuncCallContext *call;
	Export *export;
	text *data = NULL;

	if (SRF_IS_FIRSTCALL())
		begin_export(fcinfo);
	call = SRF_PERCALL_SETUP();
	export = call->user_fctx;
	while (data == NULL && find_rows(export))
		data = next_segment(export);
	if (data == NULL)
		SRF_RETURN_DONE(call);

	values[CED_DUMP_RELATION] = export->name;
	values[CED_DUMP_ENCODING] = CStringGetTextDatum(GetDatabaseEncodingName());
	values[CED_DUMP_COLUMNS] = export->columns;
	values[CED_DUMP_DATA] = PointerGetDatum(data);
	SRF_RETURN_NEXT(call, HeapTupleGetDatum(heap_form_tuple(call->tuple_desc, values, nulls)));
}
