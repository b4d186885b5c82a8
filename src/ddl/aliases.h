/*
 * aliases.h
 *		Lets statements that say TABLE accept a ced_fdw table.
 */
#ifndef CED_ALIASES_H
#define CED_ALIASES_H

#include "catalog/dependency.h"
#include "nodes/parsenodes.h"

/*
 * Changes a statement for which ced_scope_is_ours() holds.  Returns the tables that it has taken
 * out of a DROP, locked, for the caller to delete once core has run the rest; otherwise NULL.
 */
extern ObjectAddresses *ced_aliases_restate(Node *statement);

#endif
