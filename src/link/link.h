/*
 * link.h
 *		Requests to a cloud, and their replies.
 *
 * Nothing here raises an error because of the cloud: a call ends with a reply or
 * with a reason.  A process keeps one connection for each link, on which all its
 * scans queue their calls.
 */
#ifndef CED_LINK_H
#define CED_LINK_H

#include "utils/memutils.h"

#include "link/health.h"
#include "link/message.h"

typedef struct CedLink CedLink;

/* One request on a link, and its outcome */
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

/* Lasts as long as the process.  NULL if the tables of "owner" on "server" have no cloud. */
extern CedLink *ced_link_get(Oid server, Oid owner);
extern const CedEndpoint *ced_link_endpoint(const CedLink *link);

/* The role that the link has logged in as, or NULL if it is closed. */
extern const char *ced_link_user(const CedLink *link);

/* A further connection to the same cloud, which also lasts as long as the process. */
extern CedLink *ced_link_next_lane(CedLink *link);

/* Never waits.  Returns false on a failure, which does not count against the link's health. */
extern bool ced_link_try_connecting(CedLink *link, bool *ready);

/* Closes the connection, unless a call is waiting on it.  Cannot fail. */
extern void ced_link_hang_up(CedLink *link);

/* The link's shared health, or worse if this session has had a shorter ced.cloud_timeout pass. */
extern CedHealth ced_link_own_health(const CedLink *link);

/* Names a table of this database to the cloud. */
extern Ced__TableRef *ced_link_table_ref(Oid relid, const char *path);

/*
 * Queues a request, connecting if need be.  The call has a context of its own
 * below the current one; deleting either abandons it.  A "bulky" reply is not
 * worth receiving once abandoned, even at the price of a new connection.
 */
extern CedCall *ced_link_send(CedLink *link, Ced__Request *request, uint32 fragment, bool bulky);

/* Waits up to "seconds", which may be 0 or infinite.  Returns whether the call is done. */
extern bool ced_call_wait(CedCall *call, double seconds);

/* Waits until the call is done, and lets the cloud work for so long before it counts as silent. */
extern CedCall *ced_call_finish(CedCall *call, double work_seconds);

/* Sends, and waits until the call is done. */
extern CedCall *ced_link_call(CedLink *link, Ced__Request *request);

/* Why a call that is done did not succeed, or NULL. */
extern const char *ced_call_failure(const CedCall *call);

/* For a reply that proves wrong: treats the link as failed, and takes the reply away. */
extern void ced_call_reject(CedCall *call, const char *reason);

static inline void
ced_call_release(CedCall *call)
{
	MemoryContextDelete(call->context);
}

#endif
