/*
 * gauge.h
 *		A scan's measurements of itself, as the policy wants them.
 */
#ifndef CED_GAUGE_H
#define CED_GAUGE_H

#include "collab/lease.h"
#include "collab/policy.h"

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

	/* While the edge is being timed */
	bool timing;
	double cpu_at_start;
	uint64 read_at_start;
} CedGauge;

/* Brackets the engine's work on the edge.  Does nothing unless gauge->timing. */
extern void ced_gauge_start(CedGauge *gauge);
extern void ced_gauge_stop(CedGauge *gauge, double result_bytes);
extern void ced_gauge_add_edge_chunk(CedGauge *gauge);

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
