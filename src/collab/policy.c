/*
 * policy.c
 *		The cost model behind ced.placement = auto.
 *
 * Under pressure the edge keeps working, and the cloud gets the share that it
 * can finish in the same time.  A wrong estimate therefore costs little: the
 * faster tier simply comes back for more.
 */
#include "postgres.h"

#include <math.h>

#include "collab/policy.h"

/* Processor time to receive, check and copy a byte; and on the cloud to encode one */
#define RECEIVE_COST 1.5e-9
#define ENCODE_COST 5e-9

/* Processor time on the edge for a lease, whatever its size */
#define LEASE_COST 100e-6

/* A lease is long enough to hide its overhead, and short enough to redo. */
#define LEASE_TIME 0.008
#define LEASE_BYTES (1024.0 * 1024)
#define MAX_LEASE_CHUNKS 1024

/* The cloud's queue must last while the edge waits for a time slice, or for its next quota. */
#define QUEUE_TIME 0.100
#define QUEUE_BYTES (8 * LEASE_BYTES)

/* Chunks to lease on a guess, if asking again costs less than a lease takes */
#define FIRST_CHUNKS 32

/* To open a connection: a new process on the cloud, and round trips for TLS and SCRAM */
#define CONNECT_TIME 0.020
#define CONNECT_TRIPS 8

/* What a move must be expected to save */
#define MIN_GAIN 0.002
#define MIN_GAIN_SHARE 0.05

static double
edge_time(const CedSituation *s)
{
	return s->edge_cpu / s->cpu_share + s->edge_read;
}

static double
reply_bytes(const CedSituation *s, bool send_pages)
{
	return Max(send_pages ? s->page_bytes : s->result_bytes, 1);
}

static double
computing_time(const CedSituation *s, bool send_pages)
{
	if (send_pages)
		return s->page_bytes * RECEIVE_COST;
	return (s->cloud_time + (s->grouped ? 0 : s->result_bytes * ENCODE_COST)) / Max(s->lanes, 1);
}

/* Computing and sending overlap, so the slower one sets the pace. */
static double
cloud_time(const CedSituation *s, bool send_pages)
{
	return Max(Max(computing_time(s, send_pages), reply_bytes(s, send_pages) / s->bandwidth), 1e-7);
}

/* What a chunk that the cloud has done still costs the edge */
static double
handling_time(const CedSituation *s, bool send_pages)
{
	return (reply_bytes(s, send_pages) * RECEIVE_COST + (send_pages ? s->edge_cpu : 0)) /
		   s->cpu_share;
}

static bool
pages_are_cheaper(const CedSituation *s)
{
	return s->short_of != CED_CPU && Max(cloud_time(s, true), handling_time(s, true)) <
										 Max(cloud_time(s, false), handling_time(s, false));
}

/* Sizes the leases for a cloud that is to do "share" chunks. */
static CedDecision
move(const CedSituation *s, bool send_pages, double share)
{
	double time = cloud_time(s, send_pages);
	double bytes = reply_bytes(s, send_pages);
	double lease = Min(Min(LEASE_TIME / time, LEASE_BYTES / bytes), MAX_LEASE_CHUNKS);
	double queue = Min((s->round_trip + QUEUE_TIME) / time, QUEUE_BYTES / bytes);

	lease = Max(floor(lease), 1);
	queue = Min(Max(queue, 2 * lease), share);
	return (CedDecision){CED_MOVE, send_pages, false, (int) Min(lease, ceil(queue / 2)),
						 (int) ceil(queue)};
}

CedDecision
ced_policy_force(const CedSituation *s)
{
	double share = s->cached + s->leased;

	if (s->guessed && s->round_trip < LEASE_TIME)
		share = Min(share, FIRST_CHUNKS);
	return move(s, pages_are_cheaper(s), share);
}

/* The measured bandwidth includes the cloud's computing, so a tie speaks for more lanes. */
bool
ced_policy_wants_lanes(const CedSituation *s, bool send_pages)
{
	double computing = computing_time(s, send_pages);

	return !send_pages && computing > cloud_time(s, false) / 2 &&
		   (s->cached + s->leased) * computing > CONNECT_TIME + CONNECT_TRIPS * s->round_trip;
}

CedDecision
ced_policy_decide(const CedSituation *s)
{
	bool send_pages = pages_are_cheaper(s);
	double edge = edge_time(s);
	double cloud = cloud_time(s, send_pages);
	double saved = edge - handling_time(s, send_pages); /* by each chunk that the cloud does */
	double left = s->unassigned + s->leased;
	double delay = s->leased > 0 ? 0 : s->round_trip + LEASE_COST / s->cpu_share;
	CedDecision decision;
	double share;

	if (s->short_of == CED_CALM)
		return (CedDecision){.advice = CED_STAY_CALM};
	if (saved < edge / 2)
		return (CedDecision){.advice = CED_STAY_NO_RELIEF};

	/* Both tiers finish together if the cloud does this many. */
	share = Min((left * edge - delay) / (saved + cloud), s->cached + s->leased);
	if (share < 0.5 ||
		(s->leased == 0 && share * saved < Max(MIN_GAIN, left * edge * MIN_GAIN_SHARE)))
		return (CedDecision){.advice = CED_STAY_TOO_LITTLE};

	/* One chunk here may take longer than all of them there. */
	if (edge > delay + left * cloud)
		return move(s, send_pages, s->cached + s->leased);
	decision = move(s, send_pages, Max(floor(share), 1));
	decision.edge_helps = true;
	return decision;
}

double
ced_policy_patience(const CedSituation *s, bool send_pages, double chunks, double waited)
{
	double here = chunks * edge_time(s);
	double due_in = s->round_trip + s->leased * cloud_time(s, send_pages) - waited;

	/* A reply that is late by some time is expected to take as long again. */
	return due_in > here ? 0 : Max(due_in + here, 0);
}
