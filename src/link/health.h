/*
 * health.h
 *		What all processes have learned about each link.
 */
#ifndef CED_HEALTH_H
#define CED_HEALTH_H

#include "datatype/timestamp.h"

#include "link/endpoint.h"
#include "link/release.h"

#define CED_ERROR_BYTES 256

typedef struct CedHealth
{
	CedLinkId id;
	int failures;		/* since the last success */
	bool silent;		/* the last failure cost a timeout */
	bool logged;		/* the log says that the link is down */
	int failed_uploads; /* since the last that arrived; lack of room does not count */
	double round_trip;	/* seconds; 0 if unknown */
	double bandwidth;	/* from the cloud, in bytes a second; 0 if unknown */
	CedRelease cloud;	/* as of the last reply */
	TimestampTz last_success;
	TimestampTz recovered_at;
	TimestampTz last_upload;
	TimestampTz last_failure;
	char last_error[CED_ERROR_BYTES];
} CedHealth;

extern void ced_health_init(void);
extern CedHealth ced_health_get(const CedLinkId *id);

/* Measurements that were not made are 0. */
extern void ced_health_succeeded(const CedEndpoint *endpoint, const Ced__Reply *reply,
								 double round_trip, double bandwidth);
extern void ced_health_failed(const CedEndpoint *endpoint, const char *error, bool silent);

/* A NULL error means that a segment has arrived.  An error here leaves the link healthy. */
extern void ced_health_uploaded(const CedEndpoint *endpoint, const char *error, bool no_room);

/* Whether to send to the cloud without waiting for it; whether to wait for it too. */
extern bool ced_health_worth_trying(const CedHealth *health);
extern bool ced_health_worth_waiting(const CedHealth *health);

#endif
