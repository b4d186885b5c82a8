/*
 * rollup_changes.h
 *		The rollups that follow a table, and what each has yet to count.
 *
 * A write adds its times to ced.change, in its own transaction.  A refresh deletes
 * the rows that its snapshot sees, so the order of commits does not matter.
 */
#ifndef CED_ROLLUP_CHANGES_H
#define CED_ROLLUP_CHANGES_H

#include "store/manifest.h"
#include "store/table.h"
#include "times/spans.h"

/* A row of ced.rollup.  Times are the source's. */
typedef struct CedRollup
{
	Oid source;
	Oid relid;
	Oid view; /* that has its query */
	char *zone;
	int64 shortest; /* bounds on the length of a window */
	int64 longest;
	CedSpans frozen;   /* windows that keep all their rows as they are */
	CedSpans settled;  /* windows whose rows are all that is known of raw rows that have gone */
	char *search_path; /* for the bodies of its functions */
} CedRollup;

#define CED_REFRESH_JOB "refresh"

/* Whether a segment's range must stand for its times: it has no such gap, or cannot be read. */
extern bool ced_counts_as_one_span(const CedSegmentInfo *segment, uint64 gap);

/* CedRollups, of a source or of CED_EVERY_OWNER.  Without a snapshot, as they are now. */
extern List *ced_rollups_of(Oid source, Snapshot snapshot);

/* The rollup that has this table or this view, or NULL. */
extern CedRollup *ced_rollup_find(Oid relid, Snapshot snapshot);

/* Adds or replaces the row.  The caller has the source's writer lock to itself. */
extern void ced_rollup_store(CedRollup *rollup);

/*
 * A restore may bring a table's rows in many transactions, and a window that froze in between
 * would stay wrong.  So its session holds the source until it ends.  The second function
 * returns false while one does, and otherwise has the next one wait for this transaction.
 */
extern void ced_rollups_hold(Oid source);
extern bool ced_rollups_may_freeze(Oid source);

/* For a relation that is being dropped. */
extern void ced_rollups_forget(Oid relid);

/* Tells a table's rollups that some rows of a segment, or with NULL all, have come or gone. */
extern void ced_changes_note(const CedTable *table, const CedSegmentInfo *segment,
							 const uint64 *rows, CommandId cid);

/* Likewise for all rows of all segments, which are not read. */
extern void ced_changes_note_all(const CedTable *table, const CedSegmentList *list);

extern void ced_changes_add(const CedRollup *rollup, CedSpans *times, TimestampTz since,
							CommandId cid);

/* Has all windows that the source has rows for computed again, as far as they can be. */
extern void ced_changes_recount(const CedRollup *rollup);

/* From the first time of the table's segments to the last; empty if it has none. */
extern CedSpan ced_table_range(Oid relid, Snapshot snapshot);

typedef struct CedChanges
{
	CedSpans times;
	int64 count;
	TimestampTz since; /* of the oldest */
} CedChanges;

/* To consume them, hold the writer lock of the rollup. */
extern CedChanges ced_changes_read(const CedRollup *rollup, Snapshot snapshot, bool consume);

#endif
