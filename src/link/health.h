/*
 * health.h
 *		What all processes have learned about each link.
 */
#ifndef CED_HEALTH_H
#define CED_HEALTH_H

#include "datatype/timestamp.h"

#include "link/endpoint.h"
#include "link/message.h"

#define CED_ERROR_BYTES 256

/* What a cloud said that the time was */
typedef struct CedCloudTime
{
	TimestampTz time;
	double heard_at; /* by ced_clock(); 0 if never */
} CedCloudTime;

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
	CedCloudTime cloud_time;

	/* By ced_clock(), so that setting the machine's clock changes no wait; 0 if never */
	double last_success;
	double recovered_at;
	double last_failure;

	/* Only for people to read */
	TimestampTz success_time;
	TimestampTz upload_time;
	TimestampTz failure_time;
	char last_error[CED_ERROR_BYTES];
} CedHealth;

extern void ced_health_init(void);
extern CedHealth ced_health_get(const CedLinkId *id);

/* Measurements that were not made are 0.  An older cloud's reply counts as a failure. */
extern void ced_health_succeeded(const CedEndpoint *endpoint, const Ced__Reply *reply,
								 double round_trip, double bandwidth);
extern void ced_health_failed(const CedEndpoint *endpoint, const char *error, bool silent);

/* A NULL error means that a segment has arrived.  An error here leaves the link healthy. */
extern void ced_health_uploaded(const CedEndpoint *endpoint, const char *error, bool no_room);

/* Whether to send to the cloud without waiting for it; whether to wait for it too. */
extern bool ced_health_worth_trying(const CedHealth *health);
extern bool ced_health_worth_waiting(const CedHealth *health);

#endif
