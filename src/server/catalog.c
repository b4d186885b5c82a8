/*
 * catalog.c
 *		Reads and writes the tables in schema "ced" without the executor.
 *
 * SPI would bring its own snapshot and command id, and both matter here.
 *
 * Logical replication sees none of these changes: an insert is marked so, and a
 * delete from a table without a replica identity is not sent.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/heaptoast.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "server/catalog.h"
#include "server/extension.h"

#define MAX_KEYS 3

Oid
ced_catalog_oid(const char *name, bool missing_ok)
{
	Oid relid = get_relname_relid(name, get_namespace_oid("ced", true));

	if (OidIsValid(relid) || missing_ok)
		return relid;
	ced_extension_check();
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
			errmsg("table \"ced.%s\" of extension \"ced_fdw\" does not exist", name),
			errhint("Neither the schema nor its tables may be renamed."));
}

Relation
ced_catalog_open(const char *name, LOCKMODE lockmode)
{
	ced_extension_check();
	return table_open(ced_catalog_oid(name, false), lockmode);
}

/* Looked up by name, because REINDEX CONCURRENTLY shows two indexes for a while. */
static Oid
main_index(const char *name, bool missing_ok)
{
	char index[NAMEDATALEN];

	snprintf(index, sizeof(index), "%s_index", name);
	return ced_catalog_oid(index, missing_ok);
}

static void
begin_scan(CedCatalogScan *scan, const char *name, LOCKMODE lockmode, Snapshot snapshot, Oid owner,
		   int nkeys, const ScanKeyData *keys)
{
	const char *by = strstr(name, "_by_");
	ScanKeyData all[MAX_KEYS];

	Assert(nkeys < MAX_KEYS);
	ScanKeyInit(&all[0], 1, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(owner));
	for (int i = 0; i < nkeys; i++)
		all[i + 1] = keys[i];
	scan->rel =
		table_open(ced_catalog_oid(by != NULL ? pnstrdup(name, by - name) : name, false), lockmode);
	if (RelationGetNumberOfAttributes(scan->rel) > (int) lengthof(scan->values))
		elog(ERROR, "table \"ced.%s\" has been altered", name);
	scan->scan = systable_beginscan(scan->rel, main_index(name, false), true, snapshot,
									owner == CED_EVERY_OWNER ? 0 : nkeys + 1, all);
}

/*
 * DDL on anybody's view or table asks whether it concerns a rollup.  That must not
 * depend on the extension's update, which may be waiting for that very statement.
 */
void
ced_catalog_begin(CedCatalogScan *scan, const char *name, LOCKMODE lockmode, Snapshot snapshot,
				  Oid owner, int nkeys, const ScanKeyData *keys)
{
	if (strcmp(name, "rollup") != 0)
		ced_extension_check();
	begin_scan(scan, name, lockmode, snapshot, owner, nkeys, keys);
}

static bool
take_row(CedCatalogScan *scan, HeapTuple tuple)
{
	if ((scan->tuple = tuple) != NULL)
		heap_deform_tuple(tuple, RelationGetDescr(scan->rel), scan->values, scan->nulls);
	return tuple != NULL;
}

bool
ced_catalog_next(CedCatalogScan *scan)
{
	return take_row(scan, systable_getnext(scan->scan));
}

bool
ced_catalog_previous(CedCatalogScan *scan)
{
	if (scan->scan->irel == NULL)
		return ced_catalog_next(scan);
	return take_row(scan, systable_getnext_ordered(scan->scan, BackwardScanDirection));
}

void
ced_catalog_end(CedCatalogScan *scan)
{
	systable_endscan(scan->scan);
	table_close(scan->rel, NoLock);
}

void
ced_catalog_insert(const char *name, Datum *values, bool *nulls, CommandId cid)
{
	static bool no_nulls[MaxHeapAttributeNumber];
	Relation rel = ced_catalog_open(name, RowExclusiveLock);
	HeapTuple tuple = heap_form_tuple(RelationGetDescr(rel), values, nulls ? nulls : no_nulls);
	List *indexes = RelationGetIndexList(rel);

	heap_insert(rel, tuple, cid, HEAP_INSERT_NO_LOGICAL, NULL);
	foreach_oid(oid, indexes)
	{
		Relation index = index_open(oid, RowExclusiveLock);
		Datum keys[INDEX_MAX_KEYS];
		bool key_nulls[INDEX_MAX_KEYS];

		for (int i = 0; i < index->rd_index->indnatts; i++)
		{
			int column = index->rd_index->indkey.values[i] - 1;

			if (column < 0)
				elog(ERROR, "table \"ced.%s\" has an index on an expression", name);
			keys[i] = values[column];
			key_nulls[i] = nulls != NULL && nulls[column];
		}
		if (index->rd_index->indisready)
			index_insert(index, keys, key_nulls, &tuple->t_self, rel, UNIQUE_CHECK_NO, false, NULL);
		index_close(index, NoLock);
	}

	/* A value that has gone to the TOAST table belongs to the current command, whatever "cid" is.
	 */
	if (cid == CED_NO_COMMAND && tuple->t_len > TOAST_TUPLE_THRESHOLD)
		CommandCounterIncrement();
	if (cid == CED_NO_COMMAND)
		ced_catalog_delete(&(CedCatalogScan){.rel = rel, .tuple = tuple}, cid + 1);
	list_free(indexes);
	heap_freetuple(tuple);
	table_close(rel, NoLock);
}

void
ced_catalog_delete(CedCatalogScan *scan, CommandId cid)
{
	TM_FailureData failure;

	if (heap_delete(scan->rel, &scan->tuple->t_self, cid, InvalidSnapshot, true, &failure, false) !=
		TM_Ok)
		ced_raise_concurrent_update();
}

void
ced_catalog_delete_at(const char *name, ItemPointerData tid, CommandId cid)
{
	Relation rel = ced_catalog_open(name, RowExclusiveLock);

	ced_catalog_delete(&(CedCatalogScan){.rel = rel, .tuple = &(HeapTupleData){.t_self = tid}},
					   cid);
	table_close(rel, NoLock);
}

void
ced_catalog_delete_all(const char *name, Oid owner)
{
	CED_FOREACH_CATALOG_ROW(scan, begin_scan, name, RowExclusiveLock, SnapshotSelf, owner, 0, NULL)
		ced_catalog_delete(&scan, GetCurrentCommandId(true));
}

bool
ced_catalog_has(const char *name)
{
	return OidIsValid(main_index(name, true));
}

void
ced_raise_concurrent_update(void)
{
	ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			errmsg("could not serialize access due to concurrent update"));
}
