/*
 * transactions.c
 *		Subtransactions, which here have no resources to release.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/resowner.h"

ResourceOwner CurrentResourceOwner = NULL;

void
BeginInternalSubTransaction(const char *name)
{
}

void
ReleaseCurrentSubTransaction(void)
{
}

void
RollbackAndReleaseCurrentSubTransaction(void)
{
}

void
ReThrowError(ErrorData *edata)
{
	errcode(edata->sqlerrcode);
	pg_re_throw();
}
