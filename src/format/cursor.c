/*
 * cursor.c
 *		The error for damaged bytes.
 */
#include "postgres.h"

#include "format/cursor.h"
#include "format/unreadable.h"

void
ced_damaged(const char *name, const char *detail)
{
	ced_unreadable(ERRCODE_DATA_CORRUPTED, psprintf("%s is damaged", name), detail, NULL);
}
