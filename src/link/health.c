/*
 * health.c
 *		The shared record of each link's failures and speed.
 *
 * One process pays for a timeout, and the others then do not wait until somebody
 * has seen the cloud answer again: the uploader, or a probe that nobody waited for.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "link/health.h"
#include "server/background.h"
#include "server/clock.h"
#include "server/result.h"
#include "server/settings.h"
#include "server/shared.h"

#define LINKS 128
#define RETRY_MS 1000

/* A standby has no uploader to test the link for it. */
#define STANDBY_RETRY_MS 30000

static double
last_news(const void *entry)
{
	const CedHealth *health = entry;

	return Max(health->last_success, health->last_failure);
}

static CedSharedHash table = {.key_size = sizeof(CedLinkId),
							  .entry_size = sizeof(CedHealth),
							  .capacity = LINKS,
							  .last_use = last_news};

void
ced_health_init(void)
{
	ced_shared_request_hash("ced_fdw links", &table);
}

CedHealth
ced_health_get(const CedLinkId *id)
{
	CedHealth health;

	ced_shared_hash_get(&table, id, &health);
	return health;
}

/* A busy edge notices replies late, so good news counts for more than bad. */
static double
blend(double known, double sample, bool good_news)
{
	if (known == 0 || sample == 0)
		return known + sample;
	return known + (sample - known) * (good_news ? 0.5 : 0.1);
}

void
ced_health_succeeded(const CedEndpoint *endpoint, const Ced__Reply *reply, double round_trip,
					 double bandwidth)
{
	CedRelease cloud = ced_reply_release(reply);
	TimestampTz time = GetCurrentTimestamp();
	double now = ced_clock();
	CedHealth *health = ced_shared_hash_enter(&table, &endpoint->id);
	bool log = health->logged;

	health->cloud = cloud;
	if (cloud.level < CED_LEVEL)
	{
		LWLockRelease(table.lock);
		ced_health_failed(endpoint, reply->detail, false);
		return;
	}
	if (health->failures > 0)
		health->recovered_at = now;
	health->logged = false;
	health->failures = 0;
	if (reply->clock != 0 && IS_VALID_TIMESTAMP(reply->clock))
		health->cloud_time = (CedCloudTime){reply->clock, now};
	health->last_success = now;
	health->success_time = time;
	health->round_trip = blend(health->round_trip, round_trip, round_trip < health->round_trip);
	health->bandwidth = blend(health->bandwidth, bandwidth, bandwidth > health->bandwidth);
	LWLockRelease(table.lock);
	if (log)
		ereport(LOG_SERVER_ONLY,
				errmsg("the cloud of server \"%s\" answers again", NameStr(endpoint->server_name)));
}

/*
 * A link that carries small requests and fails at large ones seems to recover
 * at every attempt.  That is one outage, not news each time.
 */
static bool
is_relapse(const CedHealth *health, const char *error, double now)
{
	return health->failures == 0 && strcmp(health->last_error, error) == 0 &&
		   now < health->recovered_at + ((double) ced_server_wide->cloud_timeout + RETRY_MS) * 1e-3;
}

void
ced_health_failed(const CedEndpoint *endpoint, const char *error, bool silent)
{
	TimestampTz time = GetCurrentTimestamp();
	double now = ced_clock();
	CedHealth *health = ced_shared_hash_enter(&table, &endpoint->id);
	bool first = health->failures == 0;
	bool log = !health->logged && !is_relapse(health, error, now);

	health->logged |= log;
	health->failures = Min(health->failures, PG_INT16_MAX) + 1;
	health->silent = silent;
	health->last_failure = now;
	health->failure_time = time;
	strlcpy(health->last_error, error, CED_ERROR_BYTES);
	LWLockRelease(table.lock);
	if (log)
		ereport(LOG_SERVER_ONLY,
				errmsg("the cloud of server \"%s\" is unavailable: %s",
					   NameStr(endpoint->server_name), error),
				errhidestmt(true));
	if (first)
		ced_background_request(CED_TASK_UPLOAD, RETRY_MS);
}

void
ced_health_uploaded(const CedEndpoint *endpoint, const char *error, bool no_room)
{
	TimestampTz time = GetCurrentTimestamp();
	double now = ced_clock();
	CedHealth *health = ced_shared_hash_enter(&table, &endpoint->id);
	bool log = false;

	if (error == NULL)
	{
		health->upload_time = time;
		health->failed_uploads = 0;
	}
	else
	{
		log = strncmp(health->last_error, error, CED_ERROR_BYTES - 1) != 0;
		health->last_failure = now;
		health->failure_time = time;
		strlcpy(health->last_error, error, CED_ERROR_BYTES);
		if (!no_room)
			health->failed_uploads = Min(health->failed_uploads, PG_INT16_MAX) + 1;
	}
	LWLockRelease(table.lock);
	if (log)
		ereport(LOG_SERVER_ONLY,
				errmsg("could not upload to the cloud of server \"%s\": %s",
					   NameStr(endpoint->server_name), error),
				errhidestmt(true));
}

static bool
failed_within(const CedHealth *health, int milliseconds)
{
	return ced_clock() < health->last_failure + milliseconds * 1e-3;
}

bool
ced_health_worth_trying(const CedHealth *health)
{
	return health->failures == 0 || !failed_within(health, RETRY_MS);
}

bool
ced_health_worth_waiting(const CedHealth *health)
{
	return health->failures == 0 || !health->silent ||
		   (RecoveryInProgress() && !failed_within(health, STANDBY_RETRY_MS));
}

PG_FUNCTION_INFO_V1(ced_link_health);

/* The link that a role's tables on a server use; no row if there is none. */
Datum
ced_link_health(PG_FUNCTION_ARGS)
{
	const CedEndpoint *endpoint = ced_endpoint_find(PG_GETARG_OID(0), PG_GETARG_OID(1));

	InitMaterializedSRF(fcinfo, 0);
	if (endpoint != NULL && ced_may_watch(PG_GETARG_OID(1)))
	{
		CedHealth health = ced_health_get(&endpoint->id);
		bool nulls[] = {last_news(&health) == 0,  health.round_trip == 0,  health.bandwidth == 0,
						health.last_success == 0, health.upload_time == 0, health.last_failure == 0,
						health.last_failure == 0};
		Datum values[] = {
			BoolGetDatum(health.failures == 0),		 Float8GetDatum(health.round_trip * 1e3),
			Int64GetDatum((int64) health.bandwidth), TimestampTzGetDatum(health.success_time),
			TimestampTzGetDatum(health.upload_time), TimestampTzGetDatum(health.failure_time),
			CStringGetTextDatum(health.last_error)};

		ced_return_row(fcinfo, values, nulls);
	}
	return (Datum) 0;
}

PG_FUNCTION_INFO_V1(ced_cloud_version);

/* NULL until the cloud has answered. */
Datum
ced_cloud_version(PG_FUNCTION_ARGS)
{
	const CedEndpoint *endpoint = ced_endpoint_find(PG_GETARG_OID(0), PG_GETARG_OID(1));
	CedHealth health;

	if (endpoint == NULL || !ced_may_watch(PG_GETARG_OID(1)))
		PG_RETURN_NULL();
	health = ced_health_get(&endpoint->id);
	if (health.cloud.level == 0)
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(cstring_to_text(health.cloud.version));
}
