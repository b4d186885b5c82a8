/*
 * manifest.h
 *		Which segments a table consists of, and which of their rows are deleted.
 *
 * The manifest is three heap tables, so a snapshot of it is a snapshot of the
 * data.  Its rows are inserted and deleted but never updated: deleting more
 * rows of a segment adds another row to ced.deletion.
 *
 * Anyone may add segments.  Everything else needs the table's writer lock, or
 * an AccessExclusiveLock on the table.  See lock.h.
 */
#ifndef CED_MANIFEST_H
#define CED_MANIFEST_H

#include "storage/itemptr.h"
#include "utils/snapshot.h"
#include "utils/uuid.h"

#include "proto/scan.pb-c.h"
#include "server/catalog.h"
#include "store/table.h"

/* In place of the xid in a file's name: only the archive has the segment. */
#define CED_COLD 1

/* The archive that a fleet table has a segment from */
typedef struct CedOrigin
{
	const char *path;
	Ced__Value **fills; /* by the table's columns */
} CedOrigin;

typedef struct CedSegmentInfo
{
	pg_uuid_t id;
	int64 min_time;
	int64 max_time;
	uint64 file_xid; /* part of the file's name; 0 if the bytes are in the manifest row */
	uint32 nrows;
	uint32 size;
	uint32 checksum;
	uint32 chunk_rows;
	bool full; /* not worth merging */
	AttrNumber time_attnum;
	int ncolumns;
	const int16 *attnums; /* of the segment's columns */

	/* Set when the manifest is read */
	ItemPointerData tid;
	uint64 *deleted; /* a bitmap, or NULL */
	uint32 ndeleted;
	int ndeletions;			 /* rows of ced.deletion */
	CommandId own_command;	 /* that added it, or InvalidCommandId if another transaction did */
	const bytea *bytes;		 /* a copy of the inline ones, where no snapshot keeps them */
	const CedOrigin *origin; /* set if its row is in ced.archived */
} CedSegmentInfo;

static inline bool
ced_is_cold(const CedSegmentInfo *segment)
{
	return segment->file_xid == CED_COLD;
}

static inline bool
ced_has_file(const CedSegmentInfo *segment)
{
	return segment->file_xid > CED_COLD;
}

static inline uint32
ced_live_rows(const CedSegmentInfo *segment)
{
	return segment->nrows - segment->ndeleted;
}

/* In order of max_time.  Inline bytes can be read while the snapshot is registered. */
typedef struct CedSegmentList
{
	int count;
	CedSegmentInfo *items;
	Snapshot snapshot;
} CedSegmentList;

#define ced_foreach_segment(segment, list)                                                         \
	for (CedSegmentInfo *segment = (list)->items; segment - (list)->items < (list)->count;         \
		 segment++)

/* ced.archived starts with the same columns as ced.segment.  "previous" may be NULL. */
#define CED_SEGMENT_COLUMNS 13
extern void ced_manifest_read_row(const CedCatalogScan *scan, const CedSegmentInfo *previous,
								  CedSegmentInfo *segment);
extern void ced_manifest_form_row(Oid relid, const CedSegmentInfo *segment,
								  const bytea *inline_bytes, Datum *values, bool *nulls);
extern void ced_manifest_begin_range(CedCatalogScan *scan, const char *name, Oid relid,
									 Snapshot snapshot, int64 low, int64 high);
#define ced_foreach_manifest_row(row, ...)                                                         \
	CED_FOREACH_CATALOG_ROW(row, ced_manifest_begin_range, __VA_ARGS__)

/* Makes room for one more item, and returns it. */
static inline CedSegmentInfo *
ced_segments_append(CedSegmentList *list)
{
	const int first_size = 16;

	if (list->count == 0)
		list->items = palloc(first_size * sizeof(CedSegmentInfo));
	else if (list->count >= first_size && (list->count & (list->count - 1)) == 0)
		list->items = repalloc_huge(list->items, (size_t) 2 * list->count * sizeof(CedSegmentInfo));
	return &list->items[list->count++];
}

/* Puts the items in their order. */
extern void ced_segments_sort(CedSegmentList *list);

/* How a transaction holds a row.  The first three are stored in ced.row_lock. */
typedef enum CedStrength
{
	CED_SHARED,
	CED_EXCLUSIVE,
	CED_REWRITTEN, /* updated to what it was, which writes nothing */
	CED_DELETED,
	CED_ADDED
} CedStrength;

/* What a transaction that is still running has done to a segment */
typedef struct CedClaim
{
	TransactionId xid;
	CedStrength strength;
	CedSegmentInfo segment; /* unless it has added it, only "id" */
	uint32 first_byte;
	const bytea *rows; /* a part of a bitmap; NULL for the whole segment */
} CedClaim;

/* The parts of ced_claims_read() that the manifest itself shows.  They add to "claims". */
extern void ced_manifest_segment_claims(Oid relid, int64 low, int64 high, bool additions,
										List **claims);
extern void ced_manifest_deletion_claims(Oid relid, int64 low, List **claims);

/* Whether this transaction has deleted the row, or removed its segment. */
extern bool ced_manifest_deleted_by_us(Oid relid, const CedSegmentInfo *segment, uint32 row);

/* The segments that overlap [low, high]. */
extern CedSegmentList *ced_manifest_list_range(Oid relid, Snapshot snapshot, int64 low, int64 high);
extern CedSegmentList *ced_manifest_list(Oid relid, Snapshot snapshot);

/* The table's live rows. */
extern int64 ced_count_rows(Oid relid, Snapshot snapshot);

/* The entry in "list" for the same segment, or NULL. */
extern CedSegmentInfo *ced_manifest_find(const CedSegmentList *list, const CedSegmentInfo *segment);

/* Counts committed rows and the transaction's own, whatever its snapshot. */
extern bool ced_manifest_is_empty(Oid relid);

/* The column by which the table's segments are timed; 0 if it is empty. */
extern AttrNumber ced_manifest_time_column(Oid relid);
extern const bytea *ced_manifest_inline_bytes(const CedSegmentInfo *segment, Snapshot snapshot);

/* The segment's column for an attribute, or -1 if the segment is older. */
extern int ced_segment_find_column(const CedSegmentInfo *segment, AttrNumber attnum);

extern void ced_manifest_add(Oid relid, const CedSegmentInfo *segment, const bytea *inline_bytes,
							 CommandId cid);
extern void ced_manifest_add_deletion(Oid relid, const CedSegmentInfo *segment, const uint64 *rows,
									  CommandId cid);

/*
 * Call after each deletion of "rows", with the disturbances from before the segment was listed, or
 * with CED_UNCACHED if the listing may lack what others delete.
 */
#define CED_UNCACHED PG_UINT64_MAX
extern void ced_manifest_cache_deletions(const CedSegmentInfo *segment, const uint64 *rows,
										 uint64 disturbances);

/* A bitmap of the segment's rows without the zeros at its ends, as an integer and a bytea. */
extern void ced_manifest_trim_bitmap(const CedSegmentInfo *segment, const uint64 *rows,
									 Datum *first_byte, Datum *bits);

/* Leaves the segment's deletions, for ced_manifest_tidy_deletions(). */
extern void ced_manifest_remove(Oid relid, const CedSegmentInfo *segment, CommandId cid);

/* Older snapshots still need the fills of a table that is not "dropped". */
extern void ced_manifest_remove_all(Oid relid, bool dropped);

/* Hides every row from the transaction's snapshot, after ced_manifest_remove_all(). */
extern void ced_manifest_hide_rest(Oid relid);

/* Whether ced.deletion has rows to remove or combine; if "apply", does that. */
extern bool ced_manifest_tidy_deletions(const CedSegmentList *list, Oid relid, bool apply);

/*
 * Calls back for the file of each manifest row, of any table, that is not dead to
 * everyone here.  A standby's snapshot may still see a dead row if its xmin is before
 * *horizon, which is invalid if there is no such row.
 */
typedef void (*CedFileVisitor)(const pg_uuid_t *id, uint64 file_xid, bool doomed, void *arg);
extern void ced_manifest_visit_files(TransactionId *horizon, CedFileVisitor visit, void *arg);

#endif
