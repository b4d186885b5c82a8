/*
 * shipment.c
 *		Reads and writes ced.shipment and ced.shipped.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "format/cursor.h"
#include "server/catalog.h"
#include "store/shipment.h"

/* Positions of the columns; see the extension's SQL script. */
enum
{
	SHIPMENT_RELID,
	SHIPMENT_PATH,
	SHIPMENT_LINEAGE,
	SHIPMENT_EPOCH,
	SHIPMENT_SEQUENCE,
	SHIPMENT_TOKEN,
	SHIPMENT_AS_OF,
	SHIPMENT_DESCRIPTION,
	SHIPMENT_COLUMNS
};

enum
{
	SHIPPED_RELID,
	SHIPPED_DELETED,
	SHIPPED_MAX_TIME,
	SHIPPED_ID,
	SHIPPED_COLUMNS
};

enum
{
	SEGMENT_FILE_XID = 3,
	SEGMENT_ID
};

CedShipment
ced_shipment_read(const CedTable *table)
{
	CedShipment shipment = {.version = CED__VERSION__INIT};
	Snapshot snapshot =
		RegisterSnapshot(IsInParallelMode() ? GetActiveSnapshot() : GetLatestSnapshot());
	CedCatalogScan scan;

	ced_catalog_begin(&scan, "shipment", AccessShareLock, snapshot, table->relid, 0, NULL);
	if (ced_catalog_next(&scan))
	{
		shipment.path = TextDatumGetCString(scan.values[SHIPMENT_PATH]);
		shipment.version.lineage = DatumGetUInt64(scan.values[SHIPMENT_LINEAGE]);
		shipment.version.epoch = DatumGetUInt64(scan.values[SHIPMENT_EPOCH]);
		shipment.version.sequence = DatumGetUInt64(scan.values[SHIPMENT_SEQUENCE]);
		shipment.version.token = DatumGetUInt64(scan.values[SHIPMENT_TOKEN]);
		shipment.as_of = DatumGetTimestampTz(scan.values[SHIPMENT_AS_OF]);
		shipment.description = DatumGetUInt32(scan.values[SHIPMENT_DESCRIPTION]);
	}
	else
		shipment.path = ced_table_path(table);
	ced_catalog_end(&scan);
	UnregisterSnapshot(snapshot);
	return shipment;
}

Oid
ced_shipment_writer(uint64 epoch)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	Oid relid = InvalidOid;
	CedCatalogScan scan;

	ced_catalog_begin(&scan, "shipment", AccessShareLock, snapshot, CED_EVERY_OWNER, 0, NULL);
	while (!OidIsValid(relid) && ced_catalog_next(&scan))
		if (DatumGetUInt64(scan.values[SHIPMENT_EPOCH]) == epoch)
			relid = DatumGetObjectId(scan.values[SHIPMENT_RELID]);
	ced_catalog_end(&scan);
	UnregisterSnapshot(snapshot);
	return relid;
}

static int
by_id(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(pg_uuid_t));
}

void
ced_marks_sort(CedMarks marks)
{
	qsort(marks.items, marks.count, sizeof(CedMark), by_id);
}

CedMark *
ced_marks_find(CedMarks marks, const pg_uuid_t *id)
{
	return marks.count > 0 ? bsearch(id, marks.items, marks.count, sizeof(CedMark), by_id) : NULL;
}

static CedMark
read_mark(const CedCatalogScan *scan)
{
	return (CedMark){*DatumGetUUIDP(scan->values[SHIPPED_ID]),
					 DatumGetInt64(scan->values[SHIPPED_MAX_TIME]),
					 DatumGetInt32(scan->values[SHIPPED_DELETED])};
}

CedMarks
ced_marks_read(Oid relid, Snapshot snapshot)
{
	StringInfoData items;
	CedCatalogScan scan;
	CedMarks marks;

	initStringInfo(&items);
	ced_catalog_begin(&scan, "shipped", AccessShareLock, snapshot, relid, 0, NULL);
	while (ced_catalog_next(&scan))
	{
		CedMark mark = read_mark(&scan);

		CED_APPEND(&items, mark);
	}
	ced_catalog_end(&scan);
	marks = (CedMarks){(int) (items.len / sizeof(CedMark)), (CedMark *) items.data};
	ced_marks_sort(marks);
	return marks;
}

bool *
ced_marks_were_cold(Oid relid, CedMarks marks)
{
	bool *cold = palloc0(marks.count);
	int64 low = PG_INT64_MAX;
	int64 high = PG_INT64_MIN;
	CedCatalogScan scan;

	for (int i = 0; i < marks.count; i++)
	{
		low = Min(low, marks.items[i].max_time);
		high = Max(high, marks.items[i].max_time);
	}
	ced_manifest_begin_range(&scan, "segment", relid, SnapshotAny, low, high);
	while (low <= high && ced_catalog_next(&scan))
	{
		const CedMark *mark = ced_marks_find(marks, DatumGetUUIDP(scan.values[SEGMENT_ID]));

		if (mark != NULL && DatumGetUInt64(scan.values[SEGMENT_FILE_XID]) == CED_COLD)
			cold[mark - marks.items] = true;
	}
	ced_catalog_end(&scan);
	return cold;
}

static void
write_marks(Oid relid, CedMarks marks)
{
	bool *stored = palloc0(marks.count);
	CedCatalogScan scan;

	ced_catalog_begin(&scan, "shipped", RowExclusiveLock, SnapshotSelf, relid, 0, NULL);
	while (ced_catalog_next(&scan))
	{
		CedMark old = read_mark(&scan);
		const CedMark *mark = ced_marks_find(marks, &old.id);

		if (mark != NULL && mark->ndeleted == old.ndeleted)
			stored[mark - marks.items] = true;
		else
			ced_catalog_delete(&scan, GetCurrentCommandId(true));
	}
	ced_catalog_end(&scan);

	for (const CedMark *mark = marks.items; mark < marks.items + marks.count; mark++)
		if (!stored[mark - marks.items])
			ced_catalog_insert("shipped",
							   (Datum[]){ObjectIdGetDatum(relid), Int32GetDatum(mark->ndeleted),
										 Int64GetDatum(mark->max_time), PointerGetDatum(&mark->id)},
							   (bool[SHIPPED_COLUMNS]){false}, GetCurrentCommandId(true));
}

void
ced_shipment_write(Oid relid, const CedShipment *shipment, CedMarks marks)
{
	const Ced__Version *version = &shipment->version;
	bool nulls[SHIPMENT_COLUMNS] = {false};
	Datum values[SHIPMENT_COLUMNS] = {ObjectIdGetDatum(relid),
									  CStringGetTextDatum(shipment->path),
									  UInt64GetDatum(version->lineage),
									  UInt64GetDatum(version->epoch),
									  UInt64GetDatum(version->sequence),
									  UInt64GetDatum(version->token),
									  TimestampTzGetDatum(shipment->as_of),
									  Int32GetDatum((int32) shipment->description)};

	CommandCounterIncrement();
	ced_catalog_delete_all("shipment", relid);
	ced_catalog_insert("shipment", values, nulls, GetCurrentCommandId(true));
	write_marks(relid, marks);
	CommandCounterIncrement();
}

void
ced_shipment_forget(Oid relid)
{
	ced_catalog_delete_all("shipment", relid);
	ced_catalog_delete_all("shipped", relid);
	CommandCounterIncrement();
}
