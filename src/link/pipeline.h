/*
 * pipeline.h
 *		The inside of a link, for this module alone.
 */
#ifndef CED_PIPELINE_H
#define CED_PIPELINE_H

#include "lib/ilist.h"

#include "link/call.h"
#include "link/connection.h"

/* A call's place in the queue, which outlives an abandoned call. */
typedef struct Pending
{
	dlist_node node;
	CedCall *call; /* NULL once abandoned */
	Ced__CallId id;
	bool bulky;
	bool sent;
	bool answered;
	double alone_since; /* when it was sent, if nothing was ahead of it */
	int length;
	char request[FLEXIBLE_ARRAY_MEMBER];
} Pending;

/* A silence that was too short to count for the whole server */
typedef struct OwnSilence
{
	double at;
	int timeout;
	const char *error;
} OwnSilence;

struct CedLink
{
	CedEndpoint endpoint;
	CedLink *next_lane;
	CedConnection connection;
	dlist_head queue;
	bool may_be_stale; /* the connection has sat idle since it last worked */
	double progress_at;
	double pumped_at;
	double failed_at;
	OwnSilence own_silence;
	size_t received; /* since progress_at */
	size_t buffered; /* by libpq, since it last gave a result */

	/* Since the queue was last empty */
	double busy_since;
	size_t busy_bytes;
};

extern Pending *ced_pipeline_add(CedLink *link, const StringInfoData *request, bool bulky);

/* Connects, sends and receives as far as that goes at once, and notices a silence. */
extern void ced_pipeline_pump(CedLink *link);

extern bool ced_pipeline_is_awaited(CedLink *link);

/* A CedCall's reset callback.  Runs during abort too, so it does not throw. */
extern void ced_pipeline_abandon(void *arg);

/* Both end every call with the error.  A failure also counts against the link's health. */
extern void ced_pipeline_close(CedLink *link, const char *error);
extern void ced_pipeline_fail(CedLink *link, const char *reason, bool silent);

/* Parses into the current context, or returns NULL and says why. */
extern Ced__Reply *ced_pipeline_parse_reply(const PGresult *result, const Ced__CallId *wanted,
											const char **problem);

/* The cloud's words may be in any encoding, and have several lines. */
extern void ced_copy_printable(char to[CED_ERROR_BYTES], const char *text);

#endif
