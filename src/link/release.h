/*
 * release.h
 *		What each tier says of itself in every message.  See docs/protocol.md.
 */
#ifndef CED_RELEASE_H
#define CED_RELEASE_H

#include "proto/link.pb-c.h"
#include "server/extension.h"

/* Rises with each release that changes what a message or a ScanSpec can say, or what it means. */
#define CED_LEVEL 3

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
