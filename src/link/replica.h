/*
 * replica.h
 *		A table's cache or archive, as the edge addresses it.
 *
 * Unlike a scan's calls, these wait for the cloud.  They need no lock and no snapshot.
 */
#ifndef CED_REPLICA_H
#define CED_REPLICA_H

#include "format/segment.h"
#include "link/link.h"
#include "link/spool.h"

struct CedWriter;

typedef struct CedReplica
{
	CedLink *link; /* NULL if the table has no cloud */
	Ced__TableRef *ref;
	Oid owner;
	const char *name; /* the table's */

	/* If set, is called before each wait for a download. */
	void (*yield)(struct CedWriter *writer);
	struct CedWriter *yielder;

	CedSpool *spool; /* if set, keeps what is read of cold segments */
} CedReplica;

/* Why the cloud did not do what was asked.  All zeros if it did. */
typedef struct CedRefusal
{
	int sqlstate;
	const char *text;
	const char *hint;
} CedRefusal;

/* Of a call that is done.  Without a reply, it has ERRCODE_CONNECTION_FAILURE. */
extern CedRefusal ced_call_refusal(const CedCall *call);
extern void ced_refusal_raise(CedRefusal refusal, const char *action, const CedReplica *replica);

/* Sets "result", which then has a version, unless the cloud refuses. */
extern CedRefusal ced_replica_ask(const CedReplica *replica, Ced__Survey *question,
								  Ced__SurveyResult **result);

/* Copies the bytes [offset, end) of a segment to the same place in "to", unchecked. */
extern CedRefusal ced_replica_download(const CedReplica *replica, Ced__SegmentRef *segment,
									   uint32 offset, uint32 end, char *to);

/*
 * A cold segment as it is stored, downloaded at once if "whole" and otherwise as it is read.
 * Raises an error if the cloud cannot supply it.
 */
extern CedSource *ced_replica_open(const CedReplica *archive, Ced__SegmentRef *segment,
								   const char *name, bool whole);

#endif
