/*
 * aliases.h
 *		Lets statements that say TABLE accept a ced_fdw table.
 */
#ifndef CED_ALIASES_H
#define CED_ALIASES_H

#include "nodes/plannodes.h"

/* The statement to run in place of this one, which is left as it is. */
extern PlannedStmt *ced_aliases_resolve(PlannedStmt *plan);

#endif
