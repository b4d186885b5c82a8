/*
 * message.h
 *		The envelope and the limits of what crosses the link.  See docs/protocol.md.
 */
#ifndef CED_MESSAGE_H
#define CED_MESSAGE_H

#include "format/cursor.h"
#include "format/protobuf.h"
#include "proto/link.pb-c.h"
#include "server/extension.h"

#define CED_PROTOCOL_VERSION 1

/* Rises with each release that changes what a message or a ScanSpec can say, or what it means. */
#define CED_LEVEL 3

#define CED_MAX_REQUEST_BYTES ((size_t) 16 * 1024 * 1024)
#define CED_MAX_REPLY_BYTES ((size_t) 96 * 1024 * 1024)
#define CED_MAX_PIECE_BYTES ((size_t) 1024 * 1024)
#define CED_MAX_STRETCHES 64
#define CED_MAX_PROBE_IDS 65536
#define CED_MAX_SURVEY_TABLES 65536
#define CED_MAX_PATH_BYTES 1000

/* Refusals that an edge acts on: by asking for the archive's state, or by passing a segment over */
#define CED_ERRCODE_OUT_OF_STEP ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE
#define CED_ERRCODE_NO_ROOM ERRCODE_CONFIGURATION_LIMIT_EXCEEDED
#define CED_ERRCODE_MISS ERRCODE_NO_DATA_FOUND

/* Appends the message in its envelope.  A request is given our level. */
extern void ced_message_seal(StringInfo out, ProtobufCMessage *message);

/* Parses into the current context, or returns NULL and says why in a phrase. */
extern void *ced_message_open(const ProtobufCMessageDescriptor *type, const char *bytes,
							  size_t length, const char **problem);

/* The name of a message in this one that has a field or an enum value unknown to us, or NULL. */
extern const char *ced_message_find_unknown(const ProtobufCMessage *message);

/* Compresses into the current context.  If that would save nothing, returns the bytes as they are.
 */
extern ProtobufCBinaryData ced_message_compress(const void *bytes, size_t length);

/* The reverse.  NULL unless that gives exactly "length" bytes. */
extern void *ced_message_expand(ProtobufCBinaryData data, size_t length);

static inline ProtobufCBinaryData
ced_binary(const void *bytes, size_t length)
{
	return (ProtobufCBinaryData){length, unconstify(void *, bytes)};
}

/* What a cloud says of itself in every reply */
typedef struct CedRelease
{
	uint32 level;	  /* 0 if the cloud has not answered yet */
	char version[16]; /* only for people to read */
} CedRelease;

static inline CedRelease
ced_reply_release(const Ced__Reply *reply)
{
	/* That release says nothing. */
	CedRelease release = {1, "0.1"};

	if (reply->level > 0)
	{
		size_t length = strspn(reply->version, "0123456789.");

		release.level = reply->level;
		strlcpy(release.version, reply->version, Min(length + 1, sizeof(release.version)));
	}
	return release;
}

#endif
