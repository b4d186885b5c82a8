/*
 * release.h
 *		What a cloud says of itself in every reply.
 */
#ifndef CED_RELEASE_H
#define CED_RELEASE_H

#include "proto/link.pb-c.h"

/* The same as default_version in ced_fdw.control */
#define CED_VERSION "0.3"

typedef struct CedRelease
{
	uint32 level;	  /* see engine/spec.h; 0 if the cloud has not answered yet */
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
