/*
 * undelete.c
 *		ced.undelete(): inserts the rows that the archive has kept.
 *
 * It runs an ordinary INSERT, which sees to rights, keys, constraints, triggers and rollups.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "replica/removed.h"
#include "replica/ship.h"
#include "server/sql.h"
#include "store/row_reader.h"
#include "times/times.h"
#include "write/writer.h"

#define ROWS_NAME "ced_removed_rows"

typedef struct Undeletion
{
	CedTable *table;
	CedSpans expired; /* the times that retention would remove again */
	int64 skipped;
	TupleTableSlot *slot;
	Tuplestorestate *rows;
} Undeletion;

static void
refuse(const CedTable *table, int sqlstate, const char *reason, const char *hint)
{
	ereport(ERROR, errcode(sqlstate),
			errmsg("cannot undelete rows of table \"%s\": %s", RelationGetRelationName(table->rel),
				   reason),
			errhint("%s", hint));
}

/* The rows have been through such a trigger once, and must come back as they were. */
static void
check_triggers(const CedTable *table)
{
	const TriggerDesc *triggers = table->rel->trigdesc;

	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
		if (triggers->triggers[i].tgenabled != TRIGGER_DISABLED &&
			triggers->triggers[i].tgenabled !=
				(SessionReplicationRole == SESSION_REPLICATION_ROLE_REPLICA
					 ? TRIGGER_FIRES_ON_ORIGIN
					 : TRIGGER_FIRES_ON_REPLICA) &&
			TRIGGER_TYPE_MATCHES(triggers->triggers[i].tgtype, TRIGGER_TYPE_ROW,
								 TRIGGER_TYPE_BEFORE, TRIGGER_TYPE_INSERT))
			refuse(
				table, ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
				psprintf("trigger \"%s\" could change them", triggers->triggers[i].tgname),
				"Disable the trigger meanwhile, or as a superuser set session_replication_role to replica.");
}

static void
check_table(const CedTable *table)
{
	ced_table_check_own_rows(table);
	if (table->options.sync != CED_SYNC_ARCHIVE)
		refuse(table, ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, "it is not archived",
			   "Only a table with option sync 'archive' has a history.");

	/* The archive could not be brought up to date. */
	if (CheckRelationLockedByMe(table->rel, ShareRowExclusiveLock, true))
		refuse(table, ERRCODE_ACTIVE_SQL_TRANSACTION, "this transaction has altered or locked it",
			   "Commit first.");
	check_triggers(table);
	ced_writer_check_idle(table->rel, "ced.undelete()");
}

static void
collect_rows(Undeletion *u, const CedRowSet *set)
{
	MemoryContext caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "ced segment", ALLOCSET_DEFAULT_SIZES));
	MemoryContext segment = CurrentMemoryContext;
	MemoryContext values = AllocSetContextCreate(segment, "ced row", ALLOCSET_DEFAULT_SIZES);
	CedSegmentInfo info = ced_removed_segment(set);
	CedRowReader *reader = ced_row_reader_open(u->table, &info, NULL);
	CedKeyRanges expired = ced_spans_ranges(&u->expired);

	while (ced_row_reader_next(reader))
		ced_foreach_row(row, &reader->rows)
		{
			int64 time = ced_vector_integer(reader->vectors[u->table->layout.time_column], row);

			if (ced_key_ranges_within(expired, time, time).count > 0)
			{
				u->skipped++;
				continue;
			}
			MemoryContextSwitchTo(values);
			ced_row_reader_store(reader, row, u->slot);
			tuplestore_puttupleslot(u->rows, u->slot);
			MemoryContextReset(MemoryContextSwitchTo(segment));
		}
	ExecClearTuple(u->slot);
	MemoryContextDelete(MemoryContextSwitchTo(caller));
}

/* The table's, but without domains, so that the INSERT checks those. */
static TupleDesc
row_type(const CedTable *table)
{
	TupleDesc own = RelationGetDescr(table->rel);
	TupleDesc plain = CreateTemplateTupleDesc(own->natts);

	for (int i = 0; i < own->natts; i++)
	{
		const FormData_pg_attribute *column = TupleDescAttr(own, i);
		int32 typmod = column->atttypmod;
		Oid type = column->attisdropped ? INT4OID : getBaseTypeAndTypmod(column->atttypid, &typmod);

		TupleDescInitEntry(plain, (AttrNumber) (i + 1), NameStr(column->attname), type, typmod, 0);
	}
	return plain;
}

static char *
insert_statement(const CedTable *table)
{
	StringInfoData columns;

	initStringInfo(&columns);
	for (int i = 0; i < table->ncolumns; i++)
		if (!TupleDescAttr(RelationGetDescr(table->rel), table->columns[i].attnum - 1)
				 ->attgenerated)
			appendStringInfo(&columns, "%s%s", columns.len > 0 ? ", " : "",
							 quote_identifier(ced_table_column_name(table, i)));
	return psprintf("INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE SELECT %s FROM " ROWS_NAME "%s",
					ced_quoted_relation(table->relid), columns.data, columns.data,
					table->options.duplicates != CED_DUPLICATES_KEEP ? " ON CONFLICT DO NOTHING"
																	 : "");
}

static int64
insert_rows(const Undeletion *u)
{
	EphemeralNamedRelationData rows = {
		.md = {.name = ROWS_NAME,
			   .tupdesc = u->slot->tts_tupleDescriptor,
			   .enrtype = ENR_NAMED_TUPLESTORE,
			   .enrtuples = (double) tuplestore_tuple_count(u->rows)},
		.reldata = u->rows};
	const char *sql = insert_statement(u->table);
	int64 inserted;

	SPI_connect();
	if (SPI_register_relation(&rows) != SPI_OK_REL_REGISTER || SPI_execute(sql, false, 0) < 0)
		elog(ERROR, "could not run: %s", sql);
	inserted = (int64) SPI_processed;
	SPI_finish();
	return inserted;
}

static void
report_omissions(const Undeletion *u, const CedRemoved *removed, TimestampTz since)
{
	const char *name = RelationGetRelationName(u->table->rel);

	if (u->skipped > 0)
		ereport(
			WARNING,
			errmsg(
				INT64_FORMAT
				" rows of table \"%s\" were left out, since option \"retention\" would remove them again",
				u->skipped, name),
			errhint("To have them back, raise or drop the option, and call ced.undelete() again."));
	if (removed->lost_mark > Max(since, 0))
		ereport(WARNING,
				errmsg("the history of table \"%s\" reaches back only to %s", name,
					   timestamptz_to_str(removed->lost_mark)),
				errdetail("Rows that were removed before then are gone."));
}

static int64
undelete(CedTable *table, TimestampTz since)
{
	Undeletion u = {.table = table,
					.slot = MakeSingleTupleTableSlot(row_type(table), &TTSOpsVirtual),
					.rows = tuplestore_begin_heap(false, false, work_mem)};
	CedRemoved *removed;
	int64 inserted;
	ListCell *cell;

	/* Its lock also makes a second call wait for this transaction. */
	ced_ship_now(table);
	removed = ced_removed_find(table, since);
	if (table->options.retention != NULL)
		u.expired = ced_times_within(table, ced_instants_older(table->options.retention));
	foreach(cell, removed->sets)
		if (((CedRowSet *) lfirst(cell))->count > 0)
			collect_rows(&u, lfirst(cell));
	inserted = insert_rows(&u);
	report_omissions(&u, removed, since);
	ced_removed_close(removed);
	tuplestore_end(u.rows);
	ExecDropSingleTupleTableSlot(u.slot);
	return inserted;
}

PG_FUNCTION_INFO_V1(ced_undelete);

Datum
ced_undelete(PG_FUNCTION_ARGS)
{
	int64 inserted = 0;
	ListCell *cell;

	PreventCommandIfReadOnly("ced.undelete()");
	foreach(cell, ced_owned_tables(PG_GETARG_OID(0), RowExclusiveLock))
	{
		MemoryContext caller = MemoryContextSwitchTo(
			AllocSetContextCreate(CurrentMemoryContext, "ced undelete", ALLOCSET_DEFAULT_SIZES));
		CedTable *table = ced_table_open(lfirst_oid(cell), NoLock);

		check_table(table);
		inserted += undelete(table, PG_GETARG_TIMESTAMPTZ(1));
		ced_table_close(table);
		MemoryContextDelete(MemoryContextSwitchTo(caller));
	}
	PG_RETURN_INT64(inserted);
}
