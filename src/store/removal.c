/*
 * removal.c
 *		Reads and writes ced.removal.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/snapmgr.h"

#include "store/removal.h"
#include "store/shipment.h"
#include "store/stamp.h"

/* Positions of the columns; see the extension's SQL script. */
enum
{
	REMOVAL_RELID,
	REMOVAL_STAMP
};

bool
ced_removal_is_noted(Oid relid)
{
	bool found = false;

	ced_foreach_catalog_row(scan, "removal", AccessShareLock, SnapshotSelf, relid, 0, NULL)
		found |= DatumGetUInt32(scan.values[REMOVAL_STAMP]) == ced_stamp();
	return found;
}

/* No archive has the rows that were written here, unless the table writes it. */
void
ced_removal_note(const CedTable *table, const CedSegmentInfo *segment)
{
	if (table->options.sync != CED_SYNC_ARCHIVE || ced_removal_is_noted(table->relid) ||
		(ced_is_stamped(&segment->id) &&
		 !ced_shipment_owns_epoch(table->relid, ced_shipment_read(table).version.epoch)))
		return;
	ced_catalog_insert(
		"removal", (Datum[]){ObjectIdGetDatum(table->relid), Int32GetDatum((int32) ced_stamp())},
		NULL, GetCurrentCommandId(true));
}

void
ced_removal_clear(Oid relid)
{
	ced_catalog_delete_all("removal", relid);
	CommandCounterIncrement();
}
