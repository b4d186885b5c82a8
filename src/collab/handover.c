/*
 * handover.c
 *		Probes, leases, and what to do when they fail.
 *
 * Whatever goes wrong with a lease, its chunks go back into the queue.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "collab/handover.h"
#include "server/clock.h"
#include "server/settings.h"

#define MAX_LEASES 16 /* for each lane */
#define MAX_LANES 8

/* A reply of this size may not fit into the sockets' buffers. */
#define BULKY_BYTES (16 * 1024)

/* In seconds */
#define LOOK_INTERVAL 200e-6	/* at the link and the policy, while the edge has work */
#define MAX_LOOK_INTERVAL 0.004 /* while a probe is unanswered */
#define AVOID_TIME 2.0			/* after a failure, for a scan that is free to choose */

/*
 * UNASKED -> PROBING -> READY <-> MOVED <-> REPROBING
 *
 * A failure leads from any state back to UNASKED.  Leases may still be out after
 * a scan has stopped wanting more, and so has left MOVED or REPROBING.
 */
typedef enum State
{
	UNASKED,  /* what the cloud holds and can do is not known */
	PROBING,  /* it has been asked */
	READY,	  /* it has answered, and the scan is on the edge */
	MOVED,	  /* the scan is on the cloud, from its first lease until it wants no more */
	REPROBING /* likewise, but the cloud has lost a segment and has been asked again */
} State;

typedef enum Steering
{
	BY_POLICY,
	FORCED,
	BY_NEED,	/* like that, but only for the segments that the edge lacks */
	EDGES_TURN, /* ced.debug_switch_every alternates between these two */
	CLOUDS_TURN
} Steering;

/*
 * The connections over which one scan spreads its leases.  The cloud serves each with one
 * process, so a long scan opens more of them if the cloud offers that.  The scan never waits
 * for one, and does without if it fails.  All but the first are closed when the scan ends.
 */
typedef struct Lanes
{
	CedLink *links[MAX_LANES];
	int ready;	 /* of those, the first ones */
	int offered; /* by the cloud's latest reply */
	int limit;
	MemoryContextCallback on_reset;
} Lanes;

struct CedHandover
{
	CedHost *host;
	CedQueue *queue;
	CedGauge *gauge;
	Steering steering;
	double now;
	double look_at;

	State state;
	CedCall *probe; /* while PROBING or REPROBING */
	CedSituation situation;
	CedDecision decision;
	Lanes lanes;
	List *leases; /* oldest first */
	int leased;	  /* chunks in them */
	double heard_at;
	int spoiled; /* leases that met a damaged file on the cloud */

	int turn_length;
	int turn_left; /* chunks, of the edge's turn or the cloud's */
};

static void
close_lanes(void *arg)
{
	Lanes *lanes = arg;

	for (int i = 1; i < MAX_LANES && lanes->links[i] != NULL; i++)
		ced_link_hang_up(lanes->links[i]);
}

/* Goes on opening as many as the cloud has offered. */
static void
widen_lanes(Lanes *lanes)
{
	for (int i = lanes->ready; i < Min(lanes->offered, lanes->limit); i++)
	{
		bool ready;

		lanes->links[i] = ced_link_next_lane(lanes->links[i - 1]);
		if (!ced_link_try_connecting(lanes->links[i], &ready))
			lanes->limit = i;
		else if (ready && i == lanes->ready)
			lanes->ready++;
	}
}

/* The lane that has the fewest chunks of these leases. */
static CedLink *
choose_lane(const Lanes *lanes, const List *leases)
{
	int chunks[MAX_LANES] = {0};
	int best = 0;

	for (int i = 0; i < lanes->ready; i++)
	{
		foreach_ptr(const CedLease, lease, leases)
			chunks[i] += lease->call->link == lanes->links[i] ? lease->chunks : 0;
		best = chunks[i] < chunks[best] ? i : best;
	}
	return lanes->links[best];
}

/* Cold rows are best scanned where they are.  Under pressure, the others follow them. */
static void
find_cold_parts(CedHandover *h)
{
	CedQueue *queue = h->queue;

	for (int i = 0; i < queue->nparts; i++)
		if (queue->parts[i]->is_cold)
			ced_queue_set_cached(queue, queue->parts[i], true);
	if (queue->cached == 0)
		return;
	h->steering = BY_NEED;
	h->state = ced_pressure_get(ced_clock()).short_of == CED_CALM ? READY : UNASKED;
}

CedHandover *
ced_handover_create(CedHost *host, CedQueue *queue, CedGauge *gauge)
{
	CedHandover *h = palloc0(sizeof(CedHandover));

	h->host = host;
	h->queue = queue;
	h->gauge = gauge;
	h->turn_length = h->turn_left = ced_debug_switch_every;
	h->steering =
		h->turn_length > 0 ? EDGES_TURN : (ced_placement == CED_PLACE_CLOUD ? FORCED : BY_POLICY);

	/* Each process of a parallel scan has a connection already. */
	h->lanes = (Lanes){
		.links = {host->link}, .ready = 1, .limit = queue->nallocated != NULL ? 1 : MAX_LANES};
	h->lanes.on_reset = (MemoryContextCallback){.func = close_lanes, .arg = &h->lanes};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &h->lanes.on_reset);
	if (h->steering == BY_POLICY && host->link != NULL)
		find_cold_parts(h);
	return h;
}

static bool
is_on_cloud(const CedHandover *h)
{
	return h->state == MOVED || h->state == REPROBING;
}

static bool
may_lease(const CedHandover *h)
{
	return h->state == READY || h->state == MOVED;
}

static bool
is_probing(const CedHandover *h)
{
	Assert((h->probe != NULL) == (h->state == PROBING || h->state == REPROBING));
	return h->probe != NULL;
}

static void
migrate(CedHandover *h, bool to_cloud, const char *reason)
{
	if (is_on_cloud(h) == to_cloud)
		return;
	Assert(!to_cloud || h->state == READY);
	h->state = to_cloud ? MOVED : (is_probing(h) ? PROBING : READY);
	h->host->progress->job = to_cloud ? CED_JOB_CLOUD_SCAN : CED_JOB_EDGE_SCAN;
	h->host->report.counters[CED_MIGRATIONS]++;
	ced_report_reason(&h->host->report, "to the %s: %s", to_cloud ? "cloud" : "edge", reason);
}

static void
take_back(CedHandover *h, CedLease *lease)
{
	for (int i = 0; i < lease->nranges; i++)
		ced_queue_give_back(h->queue, lease->ranges[i]);
	h->leases = list_delete_ptr(h->leases, lease);
	h->leased -= lease->chunks;
	Assert((h->leased == 0) == (h->leases == NIL));
	ced_lease_release(lease);
}

static void
count_fallback(CedHandover *h, const char *reason)
{
	h->host->report.counters[CED_FALLBACKS]++;
	ced_report_reason(&h->host->report, "fallback: %s", reason);
}

static void
leave_to_edge(CedHandover *h)
{
	migrate(h, false, "the cloud failed");
	while (h->leases != NIL)
		take_back(h, linitial(h->leases));
	if (is_probing(h))
		ced_call_release(h->probe);
	h->probe = NULL;
	h->state = UNASKED;
	h->decision = (CedDecision){0};
	h->gauge->wanted = false;
	h->host->avoid_cloud_until = h->steering == BY_POLICY ? ced_clock() + AVOID_TIME : INFINITY;
}

/* "reason" may lie in a lease or in the probe. */
static void
fall_back(CedHandover *h, const char *reason)
{
	count_fallback(h, reason);
	leave_to_edge(h);
}

/* The parts that a probe asks about; sending and receiving must agree on them. */
static List *
probed_parts(const CedQueue *queue)
{
	List *parts = NIL;

	for (int i = 0; i < queue->nparts && list_length(parts) < CED_MAX_PROBE_IDS; i++)
		if (queue->parts[i]->is_file)
			parts = lappend(parts, queue->parts[i]);
	return parts;
}

static void
send_probe(CedHandover *h)
{
	Ced__Probe probe = CED__PROBE__INIT;
	Ced__Request request = CED__REQUEST__INIT;
	StringInfoData ids;

	Assert(!is_probing(h));
	initStringInfo(&ids);
	foreach_ptr(const CedPart, part, probed_parts(h->queue))
		CED_APPEND(&ids, part->id);
	if (ids.len == 0)
	{
		h->state = READY;
		return;
	}
	probe.ids = ced_binary(ids.data, ids.len);
	request.table = h->host->table;
	request.body_case = CED__REQUEST__BODY_PROBE;
	request.probe = &probe;
	h->probe = ced_link_send(h->host->link, &request, h->host->fragment, false);
	h->state = h->state == MOVED ? REPROBING : PROBING;
}

static void
receive_probe(CedHandover *h)
{
	CedCall *call = h->probe;
	List *parts = probed_parts(h->queue);
	bool any = false;
	ListCell *cell;

	if (ced_call_failure(call) == NULL && call->reply->held.len != (size_t) list_length(parts))
		ced_call_reject(call, "the cloud's reply is about other segments");
	if (ced_call_failure(call) != NULL)
	{
		fall_back(h, ced_call_failure(call));
		return;
	}
	h->host->report.counters[CED_CLOUD_BYTES] += (int64) call->reply_bytes;
	foreach(cell, parts)
	{
		bool held = call->reply->held.data[foreach_current_index(cell)] != 0;

		ced_queue_set_cached(h->queue, lfirst(cell), held);
		h->host->probed(h->host, lfirst(cell));
		any |= held;
	}
	if (!any)
		ced_report_reason(&h->host->report, "stayed: the cloud has none of the segments");
	h->state = h->state == REPROBING ? MOVED : READY;
	h->probe = NULL;
	ced_call_release(call);
}

/* Asks the cloud what it holds, unless that is known.  Returns whether it is known. */
static bool
confirm(CedHandover *h, const CedHealth *health, bool wait)
{
	bool usable = h->steering == BY_POLICY ? ced_health_worth_trying(health)
										   : ced_health_worth_waiting(health);

	if (h->state == UNASKED)
	{
		/* Without an uploader at work, only a probe can find that the link is up again. */
		if (usable || ced_health_worth_trying(health))
			send_probe(h);
		if (!usable)
			fall_back(h, psprintf("the cloud is known to be unavailable: %s", health->last_error));
	}
	if (is_probing(h) && ced_call_wait(h->probe, wait ? INFINITY : 0))
		receive_probe(h);
	return may_lease(h);
}

static void
assess(CedHandover *h, const CedHealth *health, CedPressure pressure)
{
	h->situation = ced_gauge_situation(h->gauge, h->queue, health, pressure);
	h->situation.leased = h->leased;
	h->situation.lanes = h->lanes.ready;
}

/* Tops up the leases to what the decision allows. */
static void
send_leases(CedHandover *h, const char *reason)
{
	CedDecision *decision = &h->decision;

	if (ced_transmission != CED_SEND_AUTO)
		decision->send_pages = ced_transmission == CED_SEND_PAGES;
	if (ced_policy_wants_lanes(&h->situation, decision->send_pages))
		widen_lanes(&h->lanes);
	while (h->queue->cached > 0 && list_length(h->leases) < MAX_LEASES * h->lanes.ready &&
		   h->leased + decision->lease_chunks <= decision->max_leased)
	{
		int chunks = h->steering == CLOUDS_TURN ? Min(decision->lease_chunks, h->turn_left)
												: decision->lease_chunks;
		double bytes = decision->send_pages ? h->situation.page_bytes : h->situation.result_bytes;
		bool bulky = bytes * chunks > BULKY_BYTES || h->situation.guessed;
		CedLink *lane = choose_lane(&h->lanes, h->leases);
		CedLease *lease = chunks > 0 ? ced_lease_send(h->host, lane, h->queue, chunks,
													  decision->send_pages, bulky)
									 : NULL;

		if (lease == NULL)
			return;
		if (h->leases == NIL)
			h->heard_at = h->now;
		h->leases = lappend(h->leases, lease);
		h->leased += lease->chunks;
		h->host->report.lanes = Max(h->host->report.lanes, h->lanes.ready);
		h->turn_left -= h->steering == CLOUDS_TURN ? lease->chunks : 0;
		migrate(h, true, reason);
	}
}

static void
steer_by_force(CedHandover *h, const char *reason)
{
	CedHealth health = ced_link_own_health(h->host->link);

	if (!confirm(h, &health, true))
		return;
	assess(h, &health, (CedPressure){CED_CALM});
	h->decision = ced_policy_force(&h->situation);
	send_leases(h, reason);
}

/* The newest rows are likely to be found before the scan gets to cold ones. */
static void
steer_by_need(CedHandover *h)
{
	const Ced__Limit *limit = h->queue->scan->spec->limit;

	if (limit == NULL || !limit->newest_first || h->queue->unassigned == h->queue->cached)
		steer_by_force(h, "cold rows");
}

static void
steer_by_turns(CedHandover *h)
{
	const char *reason = "ced.debug_switch_every";

	if (h->leases == NIL &&
		(h->turn_left <= 0 || (h->steering == CLOUDS_TURN && h->queue->cached == 0)))
	{
		h->steering = h->steering == CLOUDS_TURN ? EDGES_TURN : CLOUDS_TURN;
		h->turn_left = h->turn_length;
	}
	if (h->steering == CLOUDS_TURN)
		steer_by_force(h, reason);
	else if (h->queue->unassigned > 0)
	{
		CedHealth health = ced_link_own_health(h->host->link);

		migrate(h, false, reason);
		confirm(h, &health, false);
		h->turn_left--;
	}
}

/* Looking and measuring take system calls, so a cloud that stays silent gets ever fewer. */
static void
relax_while_probing(CedHandover *h)
{
	if (!is_probing(h))
		return;
	h->look_at += Min((h->now - h->probe->sent_at) / 8, MAX_LOOK_INTERVAL);
	h->gauge->wanted = h->gauge->edge_chunks < CED_GAUGE_FIRST_CHUNKS;
}

static void
steer_by_policy(CedHandover *h)
{
	CedPressure pressure = ced_pressure_sample(h->now);
	CedReport *report = &h->host->report;
	CedHealth health;
	char reason[64];

	h->gauge->wanted = pressure.short_of != CED_CALM;
	h->decision = (CedDecision){.advice = CED_STAY_CALM, .send_pages = h->decision.send_pages};
	if (pressure.short_of == CED_CALM)
	{
		migrate(h, false, "the pressure has ended");
		return;
	}

	/* Until the cloud has answered, ask whether the best answer would be of any use. */
	health = ced_link_own_health(h->host->link);
	if (is_probing(h) && !confirm(h, &health, false))
	{
		relax_while_probing(h);
		return;
	}
	assess(h, &health, pressure);
	if (!may_lease(h))
		h->situation.cached = h->situation.unassigned;
	h->decision = ced_policy_decide(&h->situation);

	if (h->decision.advice == CED_STAY_NO_RELIEF && is_on_cloud(h))
		migrate(h, false, "the replies cost as much as the scan");
	else if (h->decision.advice == CED_STAY_NO_RELIEF)
		ced_report_reason(report, "stayed: the replies would cost as much as the scan");
	else if (h->decision.advice == CED_STAY_TOO_LITTLE && report->nreasons == 0)
		ced_report_reason(report, "stayed: too little is left, or cached, to gain by moving");
	if (h->decision.advice != CED_MOVE)
		return;
	if (!may_lease(h))
		confirm(h, &health, false);
	else if (h->gauge->edge_chunks > 0 || pressure.short_of == CED_DISK)
	{
		snprintf(reason, sizeof(reason), "%s pressure of %.0f%%",
				 pressure.short_of == CED_CPU ? "CPU" : "disk",
				 100 * (pressure.short_of == CED_CPU ? pressure.cpu : pressure.disk));
		send_leases(h, reason);
	}
}

static void
steer(CedHandover *h)
{
	h->look_at = h->now + LOOK_INTERVAL;
	if (h->now < h->host->avoid_cloud_until)
		return;
	if (h->steering == FORCED)
		steer_by_force(h, "ced.placement");
	else if (h->steering == BY_NEED)
		steer_by_need(h);
	else if (h->steering == BY_POLICY)
		steer_by_policy(h);
	else
		steer_by_turns(h);
}

/* Returns to the queue what a good reply leaves undone. */
static void
settle(CedHandover *h, CedLease *lease)
{
	int64 *counters = h->host->report.counters;
	int chunks = 0;

	for (int i = 0; i < lease->nranges; i++)
	{
		const Ced__StretchResult *result = lease->result->stretches[i];
		CedRange covered = ced_lease_covered(lease, i);

		ced_queue_give_back(h->queue, (CedRange){covered.part, covered.end, lease->ranges[i].end});
		chunks += covered.end - covered.first;
		counters[CED_CLOUD_CHUNKS] += covered.end - covered.first - (int) result->skipped_chunks;
		counters[CED_SKIPPED_CHUNKS] += result->skipped_chunks;
		if (result->missing && covered.part->cached)
		{
			ced_queue_set_cached(h->queue, covered.part, false);
			h->host->probed(h->host, covered.part);
			count_fallback(h, "a segment has left the cloud's cache");
		}
	}
	if (chunks > 0)
		ced_gauge_add_reply(h->gauge, lease, chunks);
	h->lanes.offered = (int) Min(lease->result->lanes, MAX_LANES);
	h->leases = list_delete_first(h->leases);
	h->leased -= lease->chunks;
	h->heard_at = ced_clock();
	h->look_at = 0;
}

/* Waits up to "seconds" for the oldest lease.  Returns it if its reply is good. */
static CedLease *
receive(CedHandover *h, double seconds)
{
	CedLease *lease = linitial(h->leases);
	const char *problem;

	if (!ced_call_wait(lease->call, seconds))
		return NULL;
	h->host->report.counters[CED_CLOUD_BYTES] += (int64) lease->call->reply_bytes;
	problem = ced_lease_check(lease, h->host, h->queue->scan->spec);
	if (problem == NULL)
	{
		settle(h, lease);
		return lease;
	}
	if (lease->call->reply == NULL && lease->call->link != h->host->link)
	{
		h->lanes.ready = h->lanes.limit = 1;
		ced_report_reason(&h->host->report, "lost a further connection: %s", problem);
		take_back(h, lease);
	}
	else if (lease->call->reply != NULL && lease->call->reply->status == CED__REPLY__STATUS__MISS &&
			 h->spoiled++ < h->queue->nparts)
	{
		count_fallback(h, problem);
		take_back(h, lease);
		if (may_lease(h))
			send_probe(h);
	}
	else
		fall_back(h, problem);
	return NULL;
}

/* While the cloud is at work, the edge reads what the cloud lacks. */
static bool
take_chunk(CedHandover *h, CedRange *chunk)
{
	if (h->leases == NIL)
		return ced_queue_take(h->queue, CED_ANY_CHUNK, 1, chunk);
	if (h->steering == EDGES_TURN || h->steering == CLOUDS_TURN)
		return false;
	return ced_queue_take(h->queue, CED_UNCACHED_CHUNK, 1, chunk) ||
		   (h->steering == BY_POLICY &&
			(h->decision.advice != CED_MOVE || h->decision.edge_helps) &&
			ced_queue_take(h->queue, CED_ANY_CHUNK, 1, chunk));
}

/* With nothing to do on the edge: waits for a reply, or takes a lagging lease back. */
static CedLease *
wait_for_cloud(CedHandover *h, CedRange *chunk)
{
	CedLease *last = llast(h->leases);
	double patience = INFINITY;

	if (h->steering == BY_POLICY)
	{
		h->situation.leased = h->leased;
		patience =
			ced_policy_patience(&h->situation, last->send_pages,
								h->queue->unassigned > 0 ? 1 : last->chunks, h->now - h->heard_at);
	}
	if (patience > 0)
		return receive(h, patience);
	if (h->queue->unassigned == 0)
	{
		CedRange ranges[CED_MAX_STRETCHES];
		int nranges = last->nranges;

		memcpy(ranges, last->ranges, nranges * sizeof(CedRange));
		take_back(h, last);
		for (int i = 0; i < nranges; i++)
			ced_queue_set_cached(h->queue, ranges[i].part, false);
		ced_report_reason(&h->host->report, "took back a lease that lagged");
	}
	ced_queue_take(h->queue, CED_ANY_CHUNK, 1, chunk);
	return NULL;
}

bool
ced_handover_next(CedHandover *h, CedWork *work)
{
	*work = (CedWork){0};
	if (h->host->link == NULL || h->queue->nparts == 0)
		return ced_queue_take(h->queue, CED_ANY_CHUNK, 1, &work->chunk);

	for (bool idle = false; work->lease == NULL && work->chunk.part == NULL; idle = true)
	{
		CHECK_FOR_INTERRUPTS();
		h->now = ced_clock();
		if (idle || h->steering != BY_POLICY || h->now >= h->look_at)
		{
			int leases;

			steer(h);
			leases = list_length(h->leases);
			work->lease = leases > 0 ? receive(h, 0) : NULL;
			if (list_length(h->leases) < leases)
				continue;
		}
		if (take_chunk(h, &work->chunk))
			break;
		if (h->leases == NIL)
			return false;
		work->lease = wait_for_cloud(h, &work->chunk);
	}
	return true;
}
