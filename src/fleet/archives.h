/*
 * archives.h
 *		The archives that a cloud keeps, their segments, and who may use which.
 *
 * Their files are the store's, like those of any table.
 */
#ifndef CED_ARCHIVES_H
#define CED_ARCHIVES_H

#include "datatype/timestamp.h"

#include "proto/archive.pb-c.h"
#include "store/manifest.h"

/* A row of ced.archive */
typedef struct CedArchive
{
	Oid id;
	char *path;
	Oid role; /* that last wrote it */
	Ced__Version version;
	TimestampTz as_of;

	/* Of the live segments.  The times are bounds. */
	int64 rows;
	int64 segments;
	int64 chunks;
	int64 bytes;
	int64 min_time;
	int64 max_time;

	int64 charged;		/* against the quota, for all that it holds */
	bytea *description; /* empty before the first commit */
	bytea *history;

	/* Of its removed rows; see past.h.  A mark is 0 if there is none. */
	int64 kept; /* the part of "charged" that ends with them */
	TimestampTz first_mark;
	TimestampTz last_mark;
	TimestampTz lost_mark; /* the latest that has been forgotten */
} CedArchive;

/* CedArchives.  Without a pattern, all of them. */
extern List *ced_archives_matching(const char *pattern, Snapshot snapshot);
extern CedArchive *ced_archive_find(const char *path, Snapshot snapshot);

/* To change an archive, take this lock and then read with SnapshotSelf. */
extern void ced_archive_lock(const char *path, bool patient);
extern bool ced_archive_try_lock(const char *path);
extern CedArchive *ced_archive_new(const char *path);
extern void ced_archive_write(const CedArchive *archive);
extern void ced_archive_rename(CedArchive *archive, const char *path);
extern void ced_archive_drop(const CedArchive *archive);

/* NULL before the first commit. */
extern Ced__Description *ced_archive_description(const CedArchive *archive);

/* Of a longer history, only the end is kept. */
extern Ced__History *ced_archive_history(const CedArchive *archive);
extern void ced_archive_set_history(CedArchive *archive, Ced__History history);

/* A row of ced.archived.  A loose segment is one that the archive's state does not have. */
typedef struct CedArchived
{
	CedSegmentInfo info;
	TimestampTz expires; /* 0 if it is live */
	Ced__Past *past;	 /* or NULL */
} CedArchived;

/* In place of "expires": it is there for the history, and may be open to take more rows. */
#define CED_KEPT DT_NOEND
#define CED_KEPT_OPEN (CED_KEPT - 1)

static inline bool
ced_is_kept(const CedArchived *segment)
{
	return segment->expires >= CED_KEPT_OPEN;
}

/* Appends the live segments that overlap [low, high], and have no mark after "as_of". */
extern void ced_archived_list(const CedArchive *archive, CedSegmentList *list, int64 low,
							  int64 high, TimestampTz as_of);

/* Up to "count" CedArchiveds in order of id, after one unless that is NULL. */
extern List *ced_archived_after(const CedArchive *archive, const pg_uuid_t *id, int count,
								Snapshot snapshot);
extern List *ced_archived_loose(const CedArchive *archive, TimestampTz expired_by);
extern CedArchived *ced_archived_find(const CedArchive *archive, const void *id, Snapshot snapshot);

extern List *ced_archived_open(const CedArchive *archive);

/* Up to "count" of those whose latest mark is in (after, until], in its order. */
extern List *ced_archived_marked(const CedArchive *archive, TimestampTz after, TimestampTz until,
								 int count, Snapshot snapshot);

/* These keep the archive's totals.  The last returns the segment with its inline bytes. */
extern void ced_archived_add(CedArchive *archive, const CedArchived *segment,
							 const bytea *inline_bytes);
extern void ced_archived_remove(CedArchive *archive, const CedArchived *segment);
extern CedSegmentInfo ced_archived_take_out(CedArchive *archive, const CedArchived *segment);

/* A row of ced.archive_grant */
typedef struct CedGrant
{
	Oid role;
	char *paths;
	int64 quota;			 /* PG_INT64_MAX for none */
	const Interval *history; /* NULL for ever */
} CedGrant;

/* CedGrants, of a role or of CED_EVERY_OWNER */
extern List *ced_grants_of(Oid role);
extern void ced_grant_set(CedGrant grant, bool allowed);

/* A grant that covers the path, or NULL. */
extern const CedGrant *ced_grant_for(List *grants, const char *path);

#endif
