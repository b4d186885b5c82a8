/*
 * intent.h
 *		Remembers the commit that was last sent for a table, even if its transaction is lost.
 *
 * The cloud commits before the edge does.  Without this, an edge that crashed in
 * between would look like one that was restored from a backup.
 */
#ifndef CED_INTENT_H
#define CED_INTENT_H

#include "nodes/pg_list.h"

/* Durable on return. */
extern void ced_intent_write(Oid relid, uint64 base_token, uint64 next_token);
extern bool ced_intent_has(Oid relid, uint64 token);

/* Removes those of the tables that are not in this list. */
extern void ced_intent_keep_only(List *relids);

#endif
