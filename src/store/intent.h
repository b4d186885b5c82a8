/*
 * intent.h
 *		Remembers the commits that were last sent for a table, even if their transactions are lost.
 *
 * The cloud commits before the edge does.  Without this, an edge that crashed in
 * between would look like one that was restored from a backup.  The file is also the
 * right to write to the archive, which no copy of the data directory has.
 */
#ifndef CED_INTENT_H
#define CED_INTENT_H

#include "nodes/pg_list.h"

/* Durable on return. */
extern void ced_intent_write(Oid relid, uint64 epoch, uint64 token);

/* Whether this data directory has begun that epoch of the table's archive. */
extern bool ced_intent_owns(Oid relid, uint64 epoch);

/* How many commits were sent after the one with this token, or -1 if it is not remembered. */
extern int ced_intent_age(Oid relid, uint64 token);

/* Removes those of the tables that are not in this list. */
extern void ced_intent_keep_only(List *relids);

#endif
