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

/* CedRollups, of a source or of CED_EVERY_OWNER.  Without a snapshot, as they are now. */
extern List *ced_rollups_of(Oid source, Snapshot snapshot);

/* The rollup that has this table or this view, or NULL. */
extern CedRollup *ced_rollup_find(Oid relid, Snapshot snapshot);

/* Adds or replaces the row.  The caller has the rollup's writer lock to itself. */
extern void ced_rollup_store(CedRollup *rollup);

/*
 * A restore may bring a table's rows in many transactions, and a window that lost rows in
 * between would stay wrong.  So its session holds the source until it ends.  The second function
 * returns false while one does, and otherwise has the next one wait for this transaction.
 */
extern void ced_rollups_hold(Oid source);
extern bool ced_rollups_may_drop(Oid source);

/* For a relation that is being dropped. */
extern void ced_rollups_forget(Oid relid);

/* Tells a table's rollups that some rows of a segment, or with NULL all, have come or gone. */
extern void ced_changes_note(const CedTable *table, const CedSegmentInfo *segment,
							 const uint64 *rows, CommandId cid);

/* Likewise for all rows of all segments, which are not read. */
extern void ced_changes_note_all(const CedTable *table, const CedSegmentList *list);

/* If the table is a rollup and its user has added the segment, tells the rollup itself. */
extern void ced_changes_note_written(const CedTable *table, const CedSegmentInfo *segment,
									 CommandId cid);

typedef enum CedChangeKind
{
	CED_CHANGED = 'c',	/* rows have come or gone */
	CED_RECOUNT = 'r',	/* the windows are to be computed again, but have no new rows */
	CED_RESTORED = 'l', /* rows have come from a dump */
	CED_DUMPED = 'd',	/* the rollup is from a dump, and had counted all rows but these */
	CED_HELD = 'h',		/* rows are not counted; tried again when their window changes */
	CED_STALLED = 's',	/* likewise, but tried again by each refresh */
	CED_WRITTEN = 'w'	/* has labels, and no times: a user has written the rollup's rows */
} CedChangeKind;

#define CED_KINDS(...) ((const char[]){__VA_ARGS__, '\0'})
#define CED_PENDING CED_CHANGED, CED_RECOUNT, CED_RESTORED
#define CED_HOLDS CED_HELD, CED_STALLED

/* A row of ced.change, or several together */
typedef struct CedChange
{
	CedChangeKind kind;
	CedSpans times;
	TimestampTz since;	/* of the oldest */
	const char *reason; /* of a hold */
	int64 count;
	ItemPointerData tid;
} CedChange;

extern void ced_changes_add(const CedRollup *rollup, CedChange *change, CommandId cid);
extern void ced_changes_add_now(const CedRollup *rollup, CedChangeKind kind, CedSpans *times);

/* Has all windows that the source has rows for computed again, as far as they can be. */
extern void ced_changes_recount(const CedRollup *rollup);

/* From the first time of the table's segments to the last; empty if it has none. */
extern CedSpan ced_table_range(Oid relid, Snapshot snapshot);

/* The sum of the changes of some CED_KINDS().  To consume them, hold the rollup's writer lock. */
extern CedChange ced_changes_read(const CedRollup *rollup, Snapshot snapshot, const char *kinds,
								  bool consume);

/* A CedChange for each hold.  To release one, hold the rollup's writer lock. */
extern List *ced_holds_read(const CedRollup *rollup, Snapshot snapshot);
extern void ced_hold_release(const CedChange *hold);

#endif
