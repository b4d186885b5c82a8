/*
 * old_dump.c
 *		Restores the rows in a dump of release 0.1 or 0.2.
 *
 * Those have the segments of all tables as the rows of ced.dump.  Its trigger,
 * ced.import(), inserts the rows of each into their table, by column name.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "commands/tablecmds.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "mb/pg_wchar.h"
#include "nodes/makefuncs.h"
#include "rewrite/rewriteHandler.h"
#include "storage/lmgr.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/varlena.h"

#include "format/damage.h"
#include "server/catalog.h"
#include "store/row_reader.h"
#include "write/unique.h"
#include "write/writer.h"

/* The columns of ced.dump */
enum
{
	DUMP_RELATION,
	DUMP_ENCODING,
	DUMP_COLUMNS, /* the names of the segment's; NULL for one to ignore */
	DUMP_DATA,
	DUMP_NATTS
};

/* Returns the segment's column for each of the table's, whose codec is set to read it. */
static int *
map_columns(CedTable *table, const CedSegment *segment, Datum columns)
{
	int *map = memset(palloc(table->ncolumns * sizeof(int)), -1, table->ncolumns * sizeof(int));
	Datum *names;
	bool *nulls;
	int count;

	deconstruct_array(DatumGetArrayTypeP(columns), TEXTOID, -1, false, TYPALIGN_INT, &names, &nulls,
					  &count);
	if ((size_t) count != segment->footer->n_columns)
		ced_damaged(segment->source->name, "The segment has other columns than the dump says.");
	for (int i = 0; i < count; i++)
	{
		char *name;
		int column;

		if (nulls[i])
			continue;
		name = TextDatumGetCString(names[i]);
		column = ced_table_find_column(table, get_attnum(table->relid, name));
		if (column < 0)
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
					errmsg("column \"%s\" of relation \"%s\" does not exist", name,
						   RelationGetRelationName(table->rel)));
		if (!ced_codec_adopt(&table->columns[column].codec, segment->footer->columns[i]->type,
							 ced_column_scale(segment->footer->columns[i])))
			ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
					errmsg("column \"%s\" of relation \"%s\" has another type in the dump", name,
						   RelationGetRelationName(table->rel)));
		map[column] = i;
	}

	/* COPY would fill in the default, where this would leave NULL. */
	for (int i = 0; i < table->ncolumns; i++)
		if (map[i] < 0 && build_column_default(table->rel, table->columns[i].attnum) != NULL)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("column \"%s\" of relation \"%s\" has a default, and is not in the dump",
						   ced_table_column_name(table, i), RelationGetRelationName(table->rel)),
					errhint("Add the column after restoring the rows."));
	return map;
}

static CedRowReader *
open_dumped_segment(Relation rel, const Datum *values)
{
	CedTable *table = ced_table_describe(rel);
	const bytea *data = DatumGetByteaPP(values[DUMP_DATA]);
	CedSource *source = ced_memory_source(
		psprintf("a dumped segment of table \"%s\"", RelationGetRelationName(rel)),
		VARDATA_ANY(data), VARSIZE_ANY_EXHDR(data));
	CedSegment *segment = ced_segment_open(source, ced_segment_stated_checksum(source));
	int encoding = pg_char_to_encoding(TextDatumGetCString(values[DUMP_ENCODING]));

	if (!PG_VALID_BE_ENCODING(encoding))
		ced_damaged(source->name, "No database can have its encoding.");

	/* Even in the same encoding, this has the text checked. */
	for (int i = 0; i < table->ncolumns; i++)
		table->columns[i].codec.encoding = encoding;
	return ced_row_reader_create(table, segment, map_columns(table, segment, values[DUMP_COLUMNS]),
								 NULL);
}

/*
 * Dumped rows may break a NOT VALID constraint, which a parallel restore can add
 * before them.  This stands in for the table while the others are checked.
 */
static Relation
with_valid_constraints(Relation rel)
{
	Relation copy = memcpy(palloc(sizeof(RelationData)), rel, sizeof(RelationData));
	TupleDesc desc = copy->rd_att = CreateTupleDescCopyConstr(RelationGetDescr(rel));

	for (int i = 0; i < desc->natts; i++)
		TupleDescAttr(desc, i)->attnotnull = ced_has_valid_not_null(RelationGetDescr(rel), i);
	for (int i = 0; desc->constr != NULL && i < desc->constr->num_check; i++)
		if (!desc->constr->check[i].ccvalid)
			desc->constr->check[i].ccbin = nodeToString(makeBoolConst(true, false));
	return copy;
}

/* The table's numerics may have another precision or scale than the dumped ones. */
static void
fit_values(const CedTable *table, TupleTableSlot *slot)
{
	for (int i = 0; i < table->ncolumns; i++)
	{
		int place = table->columns[i].attnum - 1;

		if (!slot->tts_isnull[place])
			slot->tts_values[place] =
				ced_codec_fit(&table->columns[i].codec, slot->tts_values[place]);
	}
}

static void
import_segment(Relation rel, const Datum *values)
{
	EState *estate = CreateExecutorState();
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
	CedRowReader *reader = open_dumped_segment(rel, values);
	CedWriter *writer = ced_writer_get(rel, estate->es_query_cxt, GetCurrentCommandId(true));
	TupleTableSlot *slot = ExecInitExtraTupleSlot(estate, RelationGetDescr(rel), &TTSOpsVirtual);
	ResultRelInfo *checked = makeNode(ResultRelInfo);
	ResultRelInfo *result = makeNode(ResultRelInfo);

	Assert(CheckRelationLockedByMe(rel, RowExclusiveLock, true));
	ced_writer_table(writer)->copies_rows = true;
	InitResultRelInfo(result, rel, 0, NULL, 0);
	InitResultRelInfo(checked, with_valid_constraints(rel), 0, NULL, 0);
	MemoryContextSwitchTo(GetPerTupleMemoryContext(estate));
	while (ced_row_reader_next(reader))
		ced_foreach_row(row, &reader->rows)
		{
			ced_row_reader_store(reader, row, slot);
			fit_values(reader->table, slot);
			if (RelationGetDescr(rel)->constr != NULL)
				ExecConstraints(checked, slot, estate);
			if (rel->rd_rel->relispartition)
				ExecPartitionCheck(result, slot, estate, true);
			ced_unique_insert(writer, slot, ced_writer_table(writer)->options.duplicates);
			ResetPerTupleExprContext(estate);
		}
	ced_writer_end(writer);
	MemoryContextSwitchTo(caller);
	ExecResetTupleTable(estate->es_tupleTable, false);
	FreeExecutorState(estate);
}

/* Locked, if the user owns it.  Warns and returns InvalidOid if there is none. */
static Oid
find_relation(Datum name)
{
	Oid relid = RangeVarGetRelidExtended(
		makeRangeVarFromNameList(textToQualifiedNameList(DatumGetTextPP(name))), RowExclusiveLock,
		RVR_MISSING_OK, RangeVarCallbackOwnsRelation, NULL);

	/* No error, since a dump has the rows of the tables that it excludes, too. */
	if (!OidIsValid(relid))
		ereport(WARNING, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("skipping rows of %s, which does not exist", TextDatumGetCString(name)));
	return relid;
}

static void
import_row(const Datum *values, const bool *nulls)
{
	Relation rel;
	Oid relid;

	for (int i = 0; i < DUMP_NATTS; i++)
		if (nulls[i])
			ereport(ERROR, errcode(ERRCODE_NOT_NULL_VIOLATION),
					errmsg("a dumped segment is incomplete"));
	relid = find_relation(values[DUMP_RELATION]);
	if (!OidIsValid(relid))
		return;
	if (!ced_is_our_table(relid))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not a ced_fdw table", get_rel_name(relid)),
				errhint("Restore it as one, and copy its rows with INSERT ... SELECT."));
	rel = table_open(relid, NoLock);
	import_segment(rel, values);
	table_close(rel, NoLock);
}

PG_FUNCTION_INFO_V1(ced_import);

Datum
ced_import(PG_FUNCTION_ARGS)
{
	const TriggerData *trigger = (TriggerData *) fcinfo->context;
	Datum values[DUMP_NATTS];
	bool nulls[DUMP_NATTS];

	if (!CALLED_AS_TRIGGER(fcinfo) || !TRIGGER_FIRED_FOR_ROW(trigger->tg_event) ||
		RelationGetRelid(trigger->tg_relation) != ced_catalog_oid("dump", false))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("ced.import() is the trigger of table ced.dump"));
	heap_deform_tuple(trigger->tg_trigtuple, RelationGetDescr(trigger->tg_relation), values, nulls);
	import_row(values, nulls);
	return PointerGetDatum(NULL);
}
