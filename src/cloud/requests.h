/*
 * requests.h
 *		The cloud's answer to each kind of request.
 */
#ifndef CED_REQUESTS_H
#define CED_REQUESTS_H

#include "cloud/cache.h"

typedef struct CedRequest
{
	const Ced__Request *message;
	char *directory; /* of the request's table */
	Ced__Reply *reply;

	/* Set if the segments are an archive's, not the cache's.  Returns NULL for one that it lacks.
	 */
	CedSource *(*open_archived)(struct CedRequest *request, const Ced__SegmentRef *segment,
								bool as_stored);
	const void *archive;
} CedRequest;

/* Answers the requests that are about archives.  Set when the library is loaded. */
extern void (*ced_serve_archived)(CedRequest *request);

/* Appends the sealed reply to a sealed request of an admitted role. */
extern void ced_serve_request(const char *bytes, size_t length, StringInfo out);

/* Refuses the request unless this version knows all of one of its messages. */
extern bool ced_understands(CedRequest *request, const ProtobufCMessage *message);

extern void ced_serve_lease(CedRequest *request);
extern void ced_serve_probe(CedRequest *request);
extern void ced_serve_inventory(CedRequest *request);
extern void ced_serve_upload(CedRequest *request);
extern void ced_serve_download(CedRequest *request);

static inline void
ced_decline(CedRequest *request, Ced__Reply__Status status, const char *detail)
{
	request->reply->status = status;
	request->reply->detail = pstrdup(detail);
}

static inline void
ced_refuse(CedRequest *request, const char *detail)
{
	ced_decline(request, CED__REPLY__STATUS__REFUSED, detail);
}

static inline bool
ced_segment_ref_is_valid(const Ced__SegmentRef *segment)
{
	return segment != NULL && segment->id.len == UUID_LEN && segment->size > 0 &&
		   segment->size <= CED_MAX_SEGMENT_BYTES;
}

#endif
