/*
 * keys.h
 *		Giving a key to a table that has rows.
 */
#ifndef CED_DDL_KEYS_H
#define CED_DDL_KEYS_H

#include "store/table.h"

/* Stands for the table's key, and is NIL if it has none. */
extern List *ced_keys_remember(Oid relid);

/* Raises an error for a duplicate, unless the table had the same key "before". */
extern void ced_keys_validate(Relation rel, List *before);

/* The same for a table whose key has new values. */
extern void ced_keys_recheck(Relation rel);

#endif
