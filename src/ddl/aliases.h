/*
 * aliases.h
 *		Lets statements that say TABLE accept a ced_fdw table.
 */
#ifndef CED_ALIASES_H
#define CED_ALIASES_H

#include "nodes/parsenodes.h"

/* Changes a statement for which ced_scope_is_ours() holds. */
extern void ced_aliases_restate(Node *statement);

#endif
