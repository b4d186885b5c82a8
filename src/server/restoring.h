/*
 * restoring.h
 *		Tells a session that restores a dump from others.
 */
#ifndef CED_RESTORING_H
#define CED_RESTORING_H

#include "catalog/namespace.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/rls.h"

/*
 * Whether the session has the settings with which every dump begins.  People strip the search_path
 * from dumps, and --enable-row-security changes the other setting.
 */
static inline bool
ced_is_restoring(void)
{
	return !check_function_bodies && (namespace_search_path[0] == '\0' || !row_security) &&
		   !InSecurityRestrictedOperation() && !IsBinaryUpgrade;
}

#endif
