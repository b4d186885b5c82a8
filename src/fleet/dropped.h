/*
 * dropped.h
 *		An archive remembers the columns that its table has dropped, for as long as removed rows.
 */
#ifndef CED_DROPPED_H
#define CED_DROPPED_H

#include "fleet/archives.h"

/*
 * Gives a new description the dropped columns of the one before, if any, and those that it lacks.
 * Forgets the ones from up to "until".  Returns whether one has been dropped now, with this mark.
 */
extern bool ced_dropped_follow(const Ced__Description *before, Ced__Description *after,
							   TimestampTz mark, TimestampTz until);

/* With the columns that were dropped after a time, under names that no table has. */
extern const Ced__Description *ced_dropped_include(const Ced__Description *description,
												   TimestampTz after);

/* The same, but they have their names back, which later columns lose. */
extern const Ced__Description *ced_dropped_restore(const Ced__Description *description,
												   TimestampTz after);

/* The mark of the last one that was dropped by then, or 0. */
extern TimestampTz ced_dropped_latest(const Ced__Description *description, TimestampTz until);

#endif
