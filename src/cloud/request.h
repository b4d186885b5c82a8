/*
 * request.h
 *		A request on the cloud, and the two kinds of replica that answer it.
 *
 * To refuse a request, raise an error.  The edge gets its SQLSTATE and its words.
 */
#ifndef CED_REQUEST_H
#define CED_REQUEST_H

#include "format/file.h"
#include "link/message.h"

typedef struct CedRequest
{
	const Ced__Request *message;
	Ced__Reply *reply;
	const struct CedReplicaKind *kind;

	/* Set by the kind */
	char *directory;			/* for partial uploads, and a cache's segments */
	struct CedArchive *archive; /* NULL if there is none yet */
	const struct CedGrant *grant;

	/* For a deposit */
	ProtobufCBinaryData piece; /* expanded */
	const char *partial;	   /* the file with the pieces before it */
} CedRequest;

typedef struct CedReplicaKind
{
	/* Checks that the role may use the replica, and finds it. */
	void (*begin)(CedRequest *request);
	bool (*holds)(CedRequest *request, const uint8 *id);

	/* As it is stored, or to be scanned.  NULL if the replica lacks it. */
	CedSource *(*open)(CedRequest *request, const Ced__SegmentRef *segment, bool to_scan);
	void (*survey)(CedRequest *request, Ced__SurveyResult *result);

	/* Sees that there is room for a deposit.  For a new upload, creates the partial file. */
	void (*admit)(CedRequest *request, bool is_new);

	/* Checks and keeps an upload, whose last piece follows "offset" bytes in the partial file. */
	void (*complete)(CedRequest *request, uint32 offset);

	/* Removes a partial file that has proved damaged. */
	void (*discard)(const char *path);
} CedReplicaKind;

extern const CedReplicaKind ced_cache_replica;
extern const CedReplicaKind ced_archive_replica;

/* Appends the sealed reply to a sealed request of an admitted role. */
extern void ced_serve_request(const char *bytes, size_t length, StringInfo out);

extern void ced_serve_lease(CedRequest *request);

#define ced_refuse(sqlstate, reason) ereport(ERROR, errcode(sqlstate), errmsg("%s", reason))

/* Refuses the request unless this version knows all of one of its messages. */
static inline void
ced_require_known(const ProtobufCMessage *message)
{
	const char *unknown = ced_message_find_unknown(message);

	if (unknown != NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("the cloud has ced_fdw " CED_VERSION ", and does not know a part of the %s",
					   unknown));
}

static inline void
ced_require_segment(const Ced__SegmentRef *segment)
{
	if (segment == NULL || segment->id.len != UUID_LEN || segment->size == 0 ||
		segment->size > CED_MAX_SEGMENT_BYTES)
		ced_refuse(ERRCODE_PROTOCOL_VIOLATION, "the segment has an impossible id or size");
}

#endif
