/*
 * shipment.c
 *		Reads and writes ced.shipment and ced.shipped, and a small file for each table.
 *
 * The file has the commits that were last sent.  Losing it only asks for ced.recover().
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "format/file.h"
#include "store/shipment.h"
#include "store/stamp.h"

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
	SHIPPED_MIN_TIME
};

enum
{
	SEGMENT_FILE_XID = 3,
	SEGMENT_ID
};

enum
{
	FETCHED_RELID,
	FETCHED_ID
};

/* A commit whose reply was lost may still arrive after the next has been sent. */
#define REMEMBERED 16

typedef struct SentCommits
{
	uint64 stamp;
	struct
	{
		uint64 epoch;
		uint64 token;
	} sent[REMEMBERED]; /* the latest first */
} SentCommits;

Ced__TableRef *
ced_archive_ref(const CedTable *table)
{
	CedSegmentSet shipment = ced_shipment_read(table);
	Ced__TableRef *ref = ced_link_table_ref(table->relid, shipment.path);

	ref->lineage = shipment.version.lineage;
	ref->archived = true;
	return ref;
}

CedReplica *
ced_replica_of(const CedTable *table, bool archived)
{
	CedReplica *replica = palloc(sizeof(CedReplica));
	Oid owner = table->rel->rd_rel->relowner;

	*replica = (CedReplica){ced_link_get(table->server, owner),
							archived ? ced_archive_ref(table)
									 : ced_link_table_ref(table->relid, ced_table_path(table)),
							owner,
							pstrdup(RelationGetRelationName(table->rel)),
							table->yield,
							table->yielder,
							table->spool};
	return replica;
}

CedReplica *
ced_replica_require(const CedTable *table)
{
	CedReplica *replica = ced_replica_of(table, table->options.sync == CED_SYNC_ARCHIVE);

	if (replica->link == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("table \"%s\" has no cloud", replica->name),
				errhint("Give its server the cloud's address, and its owner a user mapping."));
	return replica;
}

CedSegmentSet
ced_set_of_table(const CedTable *table, Snapshot snapshot)
{
	CedSegmentSet set = {.segments = *ced_manifest_list(table->relid, snapshot)};

	ced_set_sort(&set);
	return set;
}

CedSegmentSet
ced_shipment_read(const CedTable *table)
{
	CedSegmentSet shipment = {.version = CED__VERSION__INIT};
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
		shipment.description_crc = DatumGetUInt32(scan.values[SHIPMENT_DESCRIPTION]);
	}
	else
		shipment.path = ced_table_path(table);
	ced_catalog_end(&scan);
	UnregisterSnapshot(snapshot);
	return shipment;
}

static Oid
find_table(int column, uint64 value)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	Oid relid = InvalidOid;

	ced_foreach_catalog_row(scan, "shipment", AccessShareLock, snapshot, CED_EVERY_OWNER, 0, NULL)
		if (!OidIsValid(relid) && DatumGetUInt64(scan.values[column]) == value)
			relid = DatumGetObjectId(scan.values[SHIPMENT_RELID]);
	UnregisterSnapshot(snapshot);
	return relid;
}

Oid
ced_shipment_writer(uint64 epoch)
{
	return find_table(SHIPMENT_EPOCH, epoch);
}

Oid
ced_shipment_holder(uint64 lineage)
{
	return find_table(SHIPMENT_LINEAGE, lineage);
}

CedSegmentSet
ced_shipment_list(const CedTable *table, Snapshot snapshot)
{
	CedSegmentSet archive = ced_shipment_read(table);

	ced_foreach_catalog_row(scan, "shipped", AccessShareLock, snapshot, table->relid, 0, NULL)
		*ced_segments_append(&archive.segments) = (CedSegmentInfo){
			.id = *DatumGetUUIDP(scan.values[SHIPPED_ID]),
			.min_time = scan.nulls[SHIPPED_MIN_TIME] ? PG_INT64_MIN
													 : DatumGetInt64(scan.values[SHIPPED_MIN_TIME]),
			.max_time = DatumGetInt64(scan.values[SHIPPED_MAX_TIME]),
			.ndeleted = DatumGetUInt32(scan.values[SHIPPED_DELETED])};
	ced_set_sort(&archive);
	return archive;
}

void
ced_shipment_note_fetch(Oid relid, const CedSegmentInfo *segment)
{
	ced_catalog_insert("fetched", (Datum[]){ObjectIdGetDatum(relid), PointerGetDatum(&segment->id)},
					   NULL, GetCurrentCommandId(true));
}

static void
forget_fetches(Oid relid, const CedSegmentSet *archive)
{
	ced_foreach_catalog_row(scan, "fetched", RowExclusiveLock, SnapshotSelf, relid, 0, NULL)
		if (ced_set_find(archive, DatumGetUUIDP(scan.values[FETCHED_ID])) == NULL)
			ced_catalog_delete(&scan, GetCurrentCommandId(true));
}

void
ced_shipment_find_cold(Oid relid, CedSegmentSet *archive, int64 low, int64 high)
{
	ced_foreach_manifest_row(scan, "segment", relid, SnapshotAny, low, high)
	{
		CedSegmentInfo *held = ced_set_find(archive, DatumGetUUIDP(scan.values[SEGMENT_ID]));

		if (held != NULL && DatumGetUInt64(scan.values[SEGMENT_FILE_XID]) == CED_COLD)
			held->file_xid = CED_COLD;
	}

	ced_foreach_catalog_row(scan, "fetched", AccessShareLock, SnapshotSelf, relid, 0, NULL)
	{
		CedSegmentInfo *held = ced_set_find(archive, DatumGetUUIDP(scan.values[FETCHED_ID]));

		if (held != NULL)
			held->file_xid = CED_COLD;
	}
}

static void
write_segments(Oid relid, const CedSegmentSet *archive)
{
	const CedSegmentList *list = &archive->segments;
	bool *stored = palloc0(list->count);

	ced_foreach_catalog_row(scan, "shipped", RowExclusiveLock, SnapshotSelf, relid, 0, NULL)
	{
		const CedSegmentInfo *held = ced_set_find(archive, DatumGetUUIDP(scan.values[SHIPPED_ID]));

		if (held != NULL && held->ndeleted == DatumGetUInt32(scan.values[SHIPPED_DELETED]))
			stored[held - list->items] = true;
		else
			ced_catalog_delete(&scan, GetCurrentCommandId(true));
	}

	ced_foreach_segment(held, list)
		if (!stored[held - list->items])
			ced_catalog_insert("shipped",
							   (Datum[]){ObjectIdGetDatum(relid),
										 Int32GetDatum((int32) held->ndeleted),
										 Int64GetDatum(held->max_time), PointerGetDatum(&held->id),
										 Int64GetDatum(held->min_time)},
							   NULL, GetCurrentCommandId(true));
}

void
ced_shipment_write(Oid relid, const CedSegmentSet *shipment)
{
	const Ced__Version *version = &shipment->version;
	Datum values[SHIPMENT_COLUMNS] = {ObjectIdGetDatum(relid),
									  CStringGetTextDatum(shipment->path),
									  UInt64GetDatum(version->lineage),
									  UInt64GetDatum(version->epoch),
									  UInt64GetDatum(version->sequence),
									  UInt64GetDatum(version->token),
									  TimestampTzGetDatum(shipment->as_of),
									  Int32GetDatum((int32) shipment->description_crc)};

	CommandCounterIncrement();
	ced_catalog_delete_all("shipment", relid);
	ced_catalog_insert("shipment", values, NULL, GetCurrentCommandId(true));
	write_segments(relid, shipment);
	forget_fetches(relid, shipment);
	CommandCounterIncrement();
}

void
ced_shipment_forget(Oid relid)
{
	ced_catalog_delete_all("shipment", relid);
	ced_catalog_delete_all("shipped", relid);
	CommandCounterIncrement();
}

static char *
note_path(Oid relid)
{
	return psprintf("%s/%u", ced_note_directory(MyDatabaseId), relid);
}

/* Zeros if there is no file. */
static SentCommits
read_note(Oid relid)
{
	SentCommits note;
	int fd = OpenTransientFile(note_path(relid), O_RDONLY | PG_BINARY);

	if (fd < 0 || read(fd, &note, sizeof(note)) != (ssize_t) sizeof(note))
		note = (SentCommits){0};
	if (fd >= 0)
		CloseTransientFile(fd);
	for (int age = 0; note.stamp != ced_stamp() && age < REMEMBERED; age++)
		note.sent[age].epoch = 0;
	return note;
}

void
ced_shipment_note_commit(Oid relid, uint64 epoch, uint64 token)
{
	SentCommits old = read_note(relid);
	SentCommits note = {ced_stamp(), {{epoch, token}}};

	memcpy(note.sent + 1, old.sent, sizeof(old.sent) - sizeof(old.sent[0]));
	ced_note_write(relid, (const char *) &note, sizeof(note));
}

bool
ced_shipment_owns_epoch(Oid relid, uint64 epoch)
{
	SentCommits note = read_note(relid);

	for (int age = 0; epoch != 0 && age < REMEMBERED; age++)
		if (note.sent[age].epoch == epoch)
			return true;
	return false;
}

int
ced_shipment_commit_age(Oid relid, uint64 token)
{
	SentCommits note = read_note(relid);

	for (int age = 0; age < REMEMBERED; age++)
		if (note.sent[age].token == token)
			return age;
	return -1;
}

void
ced_shipment_keep_notes(List *relids)
{
	foreach_oid(relid, list_difference_oid(ced_file_list_numbered(ced_note_directory(MyDatabaseId)),
										   relids))
		if (ConditionalLockRelationOid(relid, AccessShareLock))
		{
			/* A table that is still being created is locked. */
			if (!ced_is_our_table(relid))
				(void) unlink(note_path(relid));
			UnlockRelationOid(relid, AccessShareLock);
		}
}
