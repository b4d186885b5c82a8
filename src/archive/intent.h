/*
 * intent.h
 *		Remembers the commits that were last sent for a table, even if their transactions are lost.
 *
 * The cloud commits before the edge does.  Without this, an edge that crashed in
 * between would look like one that was restored from a backup.
 */
#ifndef CED_INTENT_H
#define CED_INTENT_H

#include "nodes/pg_list.h"

/* Durable on return. */
extern void ced_intent_write(Oid relid, uint64 token);

/* How many commits were sent after the one with this token, or -1 if it is not remembered. */
extern int ced_intent_age(Oid relid, uint64 token);

/* Removes those of the tables that are not in this list. */
extern void ced_intent_keep_only(List *relids);

#endif
