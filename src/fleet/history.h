/*
 * history.h
 *		How long an archive keeps the rows that it has lost, and what it was like before.
 *
 * To change an archive, hold its lock, and write its row afterwards.
 */
#ifndef CED_HISTORY_H
#define CED_HISTORY_H

#include "fleet/archives.h"

#define CED_DEFAULT_HISTORY_DAYS 30

/* However short the history, a cold segment stays this long, for the edge's older snapshots. */
#define CED_RETIRED_FOR USECS_PER_DAY

/* The longest of the grants that cover the archive.  NULL for ever. */
extern const Interval *ced_history_length(const CedArchive *archive, List *grants);

/* The mark for a commit, whose edge says that it is this late. */
extern TimestampTz ced_history_next_mark(const CedArchive *archive, TimestampTz edge_time);

/* For a commit that removes or changes rows. */
extern void ced_history_note_mark(CedArchive *archive, TimestampTz mark);

/* Frees what is too old, and returns the time up to which marks may be forgotten. */
extern TimestampTz ced_history_expire(CedArchive *archive);

/* Likewise for all archives that are not busy.  For the background worker. */
extern void ced_history_expire_all(void *unused);

/*
 * Before another table takes the archive over.  A kept segment that is older than a column has
 * had that column's fill from the archive's description, and now gets it for itself.
 */
extern void ced_history_keep_fills(CedArchive *archive, const Ced__Description *description);

/* Forgets all that was removed by then. */
extern void ced_history_purge(CedArchive *archive, TimestampTz until);

/*
 * After a commit, ends the oldest history under the grant, which may be NULL, until all fits into
 * its quota.  Spares the rows that this very commit has removed, and archives that are busy.
 */
extern void ced_history_fit_quota(CedArchive *archive, const CedGrant *grant, bool has_removed);

/* Raises an error unless the archive still knows what it was like then. */
extern void ced_history_check_reach(const CedArchive *archive, TimestampTz time);

/* Deletes the rows that the segment did not have then.  Returns whether any are left. */
extern bool ced_history_rewind(CedArchived *segment, TimestampTz time);

#endif
