/*
 * call.h
 *		One request on a link, and its outcome.
 */
#ifndef CED_CALL_H
#define CED_CALL_H

#include "utils/memutils.h"

#include "link/health.h"
#include "link/message.h"

typedef struct CedLink CedLink;

typedef struct CedCall
{
	CedLink *link;
	MemoryContext context;
	double sent_at;

	/* When it is done, one of these is set. */
	Ced__Reply *reply;
	char error[CED_ERROR_BYTES];
	int sqlstate; /* of an error that the cloud raised */
	size_t reply_bytes;

	/* Private */
	Ced__CallId id;
	struct Pending *pending;
	struct pg_result *result;
	double round_trip;
	double bandwidth;
	MemoryContextCallback on_reset;
} CedCall;

#endif
