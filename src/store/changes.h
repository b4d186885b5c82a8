/*
 * changes.h
 *		The record of which times of a table have changed, for each of its rollups.
 *
 * A change is a row of ced.change, which commits with the manifest rows that it
 * describes.  So a snapshot sees exactly the changes behind the rows that it
 * sees, in whatever order their transactions committed.  Merges change no row,
 * and record nothing.
 */
#ifndef CED_CHANGES_H
#define CED_CHANGES_H

#include "store/manifest.h"
#include "store/spans.h"

/* Positions of the columns of ced.rollup, whose first three say who follows which table */
enum
{
	CED_ROLLUP_RELID,
	CED_ROLLUP_SOURCE,
	CED_ROLLUP_GRAIN,
	CED_ROLLUP_VIEW,
	CED_ROLLUP_ZONE,
	CED_ROLLUP_REFRESHED,
	CED_ROLLUP_ERROR,
	CED_ROLLUP_COLUMNS
};

typedef enum CedChangeKind
{
	CED_PENDING, /* rows came or went, and the rollup has yet to count that */
	CED_EXPIRED	 /* rows expired, and the rollup must go on counting them */
} CedChangeKind;

typedef struct CedFollower
{
	Oid rollup;
	Oid source;
	uint64 grain; /* no window of the rollup is shorter */
} CedFollower;

/* Copies of the CedFollowers of a table, or of all tables for InvalidOid. */
extern List *ced_changes_followers(Oid source);

/* Call after adding or removing a rollup, while the source's writers are locked out. */
extern void ced_changes_followers_changed(void);

/* For the writer.  "inline_bytes" is NULL for a file, and "rows" a bitmap or NULL for all. */
extern void ced_changes_note_segment(const CedTable *table, const CedSegmentInfo *segment,
									 const bytea *inline_bytes, CommandId cid);
extern void ced_changes_note_deletion(const CedTable *table, const CedSegmentInfo *segment,
									  const uint64 *rows, CommandId cid);
extern void ced_changes_note_truncation(Oid relid);

/* What this transaction deletes from the table from now on has expired. */
extern void ced_changes_begin_expiry(Oid relid);

extern void ced_changes_add(Oid rollup, CedChangeKind kind, const CedSpans *spans,
							TimestampTz since, CommandId cid);

/*
 * Adds a rollup's changes to "spans", if given, and with "take" deletes them.
 * Returns when the oldest was made, or DT_NOEND if there is none.
 */
extern TimestampTz ced_changes_read(Oid rollup, CedChangeKind kind, Snapshot snapshot, bool take,
									CedSpans *spans);

/* Replaces a rollup's changes with one that says the same.  Only one process may at a time. */
extern void ced_changes_combine(const CedFollower *follower, CedChangeKind kind);

#endif
