/*
 * subtransaction.c
 *		Begins and ends a subtransaction around a call.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/resowner.h"

#include "server/subtransaction.h"

static ErrorData *
call_in_subtransaction(void (*body)(void *), void *argument, void (*end)(void))
{
	MemoryContext caller = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(caller);
	PG_TRY();
	{
		body(argument);
		end();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(caller);
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(caller);
	CurrentResourceOwner = owner;
	return error;
}

ErrorData *
ced_try(void (*body)(void *), void *argument)
{
	return call_in_subtransaction(body, argument, ReleaseCurrentSubTransaction);
}

ErrorData *
ced_attempt(void (*body)(void *), void *argument)
{
	ErrorData *error = ced_try(body, argument);

	if (error != NULL && error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
	return error;
}

void
ced_call_and_roll_back(void (*body)(void *), void *argument)
{
	ErrorData *error =
		call_in_subtransaction(body, argument, RollbackAndReleaseCurrentSubTransaction);

	if (error != NULL)
		ReThrowError(error);
}
