/*
 * cursor.c
 *		The error for damaged bytes.
 */
#include "postgres.h"

#include "format/cursor.h"

void
ced_damaged(const char *name, const char *detail)
{
	ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("%s is damaged", name),
			errdetail_internal("%s", detail));
}
