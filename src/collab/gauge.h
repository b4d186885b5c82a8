/*
 * gauge.h
 *		A scan's measurements of itself, as the policy wants them.
 */
#ifndef CED_GAUGE_H
#define CED_GAUGE_H

#include "collab/lease.h"
#include "collab/policy.h"
#include "server/clock.h"

/* This many chunks give a first estimate. */
#define CED_GAUGE_FIRST_CHUNKS 8

/* Sums, in which older chunks count for less. */
typedef struct CedGauge
{
	double edge_chunks;
	double edge_cpu;
	double edge_read;
	double edge_result_bytes;

	double cloud_chunks;
	double cloud_time;
	double cloud_result_bytes;

	double page_chunks;
	double page_bytes;

	bool wanted; /* set while anyone needs the edge's figures */
	uint32 chunks_seen;

	/* For a chunk that is being timed */
	bool timing;
	double started_at;
	double cpu_at_start;
	uint64 read_at_start;
	double engine_time;
	double result_bytes;
} CedGauge;

/* Around each of the edge's own chunks */
extern void ced_gauge_enter_chunk(CedGauge *gauge);
extern void ced_gauge_leave_chunk(CedGauge *gauge);

/* Within those, around the engine's work, as opposed to the executor's */
static inline void
ced_gauge_start(CedGauge *gauge)
{
	if (gauge->timing)
		gauge->engine_time -= ced_clock();
}

static inline void
ced_gauge_stop(CedGauge *gauge, double result_bytes)
{
	if (gauge->timing)
	{
		gauge->engine_time += ced_clock();
		gauge->result_bytes += result_bytes;
	}
}

extern void ced_gauge_add_reply(CedGauge *gauge, const CedLease *lease, int chunks);

/* Guesses what has not been measured yet. */
extern CedSituation ced_gauge_situation(const CedGauge *gauge, const CedQueue *queue,
										const CedHealth *health, CedPressure pressure);

/* The stored size of one value of the part, on average. */
static inline double
ced_part_value_bytes(const CedPart *part)
{
	return (double) part->size / part->nrows / Max(part->ncolumns, 1);
}

#endif
