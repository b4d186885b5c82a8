/*
 * removal.h
 *		Whether a table has deleted or changed rows that its archive may still have.
 *
 * Nothing else tells such a row from one that the table never had, and a recovery would bring
 * it back.  A whole commit, a recovery or TRUNCATE, clears the note.
 */
#ifndef CED_REMOVAL_H
#define CED_REMOVAL_H

#include "store/manifest.h"

/* For a statement that deletes rows of the segment. */
extern void ced_removal_note(const CedTable *table, const CedSegmentInfo *segment);

/* By this server, and not by one that it is a copy of. */
extern bool ced_removal_is_noted(Oid relid);
extern void ced_removal_clear(Oid relid);

#endif
