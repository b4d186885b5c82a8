/*
 * gauge.c
 *		Keeps running averages of what a chunk costs on each tier.
 *
 * The edge's cost is the processor time of the engine alone, so that neither the
 * executor, a slow client nor the luck of one time slice distorts it.
 */
#include "postgres.h"

#include "collab/gauge.h"
#include "format/file.h"

/* An average spans about this many chunks. */
#define MEMORY_CHUNKS 64

/* Reading the clocks is not free, so after the first chunks only some are timed. */
#define SAMPLE_EVERY 7

/* Until measured */
#define DEFAULT_ROUND_TRIP 0.001
#define DEFAULT_BANDWIDTH 100e6
#define DEFAULT_VALUE_TIME 1e-9

void
ced_gauge_enter_chunk(CedGauge *gauge)
{
	gauge->timing = gauge->wanted && (gauge->edge_chunks < CED_GAUGE_FIRST_CHUNKS ||
									  ++gauge->chunks_seen % SAMPLE_EVERY == 0);
	if (!gauge->timing)
		return;
	gauge->cpu_at_start = ced_cpu_clock();
	gauge->started_at = ced_clock();
	gauge->read_at_start = ced_file_read_nanoseconds;
	gauge->engine_time = gauge->result_bytes = 0;
}

static double
fading(double chunks)
{
	return Min(MEMORY_CHUNKS / chunks, 1);
}

/*
 * The processor's clock is too dear to read for each page.  If the engine seems to
 * have taken more than the whole chunk used, it was kept waiting; then take what
 * the rest of the query has left of the chunk's time.
 */
static double
engine_cpu(const CedGauge *gauge)
{
	double elsewhere = ced_clock() - gauge->started_at - gauge->engine_time;
	double used = ced_cpu_clock() - gauge->cpu_at_start;

	return gauge->engine_time <= used ? gauge->engine_time : Max(used - elsewhere, 0);
}

void
ced_gauge_leave_chunk(CedGauge *gauge)
{
	double kept = fading(gauge->edge_chunks + 1);
	double read = (double) (ced_file_read_nanoseconds - gauge->read_at_start) * 1e-9;

	if (!gauge->timing)
		return;
	gauge->timing = false;
	gauge->edge_chunks = (gauge->edge_chunks + 1) * kept;
	gauge->edge_cpu = (gauge->edge_cpu + engine_cpu(gauge)) * kept;
	gauge->edge_read = (gauge->edge_read + read) * kept;
	gauge->edge_result_bytes = (gauge->edge_result_bytes + gauge->result_bytes) * kept;
}

void
ced_gauge_add_reply(CedGauge *gauge, const CedLease *lease, int chunks)
{
	double kept;

	if (lease->send_pages)
	{
		gauge->page_chunks += chunks;
		gauge->page_bytes += (double) lease->call->reply_bytes;
		return;
	}
	kept = fading(gauge->cloud_chunks + chunks);
	gauge->cloud_chunks = (gauge->cloud_chunks + chunks) * kept;
	gauge->cloud_time = (gauge->cloud_time + lease->result->microseconds * 1e-6) * kept;
	gauge->cloud_result_bytes =
		(gauge->cloud_result_bytes + (double) lease->call->reply_bytes) * kept;
}

static void
guess(CedSituation *situation, const CedQueue *queue)
{
	const CedPart *part = queue->edge_part != NULL ? queue->edge_part : queue->parts[0];
	const Ced__ScanSpec *spec = queue->scan->spec;
	bool selective = spec->grouped || spec->n_filter > 0 || spec->limit != NULL;
	double values = 0;

	for (size_t i = 0; i < spec->n_columns; i++)
		values += queue->scan->columns[i].used ? part->chunk_rows : 0;
	situation->page_bytes = values * ced_part_value_bytes(part);
	situation->result_bytes = situation->page_bytes * (selective ? 0.01 : 1);
	situation->edge_cpu = Max(values, 1) * DEFAULT_VALUE_TIME;
}

CedSituation
ced_gauge_situation(const CedGauge *gauge, const CedQueue *queue, const CedHealth *health,
					CedPressure pressure)
{
	CedSituation situation = {
		.short_of = pressure.short_of,
		.cpu_share = Max(1 - pressure.cpu, 0.01),
		.grouped = queue->scan->spec->grouped,
		.guessed = gauge->edge_chunks + gauge->cloud_chunks == 0,
		.unassigned = (double) queue->unassigned,
		.cached = (double) queue->cached,
		.round_trip = health->round_trip > 0 ? health->round_trip : DEFAULT_ROUND_TRIP,
		.bandwidth = health->bandwidth > 0 ? health->bandwidth : DEFAULT_BANDWIDTH,
	};

	guess(&situation, queue);
	if (gauge->edge_chunks > 0)
	{
		situation.edge_cpu = gauge->edge_cpu / gauge->edge_chunks;
		situation.result_bytes = gauge->edge_result_bytes / gauge->edge_chunks;

		/* A read that the kernel's cache served is processor time, and counted as that. */
		if (pressure.short_of == CED_DISK)
			situation.edge_read = gauge->edge_read / gauge->edge_chunks;
	}

	/* Read-ahead hides the disk for a while, so its share of the time sets a floor. */
	if (pressure.short_of == CED_DISK)
		situation.edge_read = Max(situation.edge_read, situation.edge_cpu * pressure.disk /
														   Max(1 - pressure.disk, 0.01));

	/* A side that has not been timed counts as being as fast as the other. */
	situation.cloud_time = situation.edge_cpu;
	if (gauge->cloud_chunks > 0)
	{
		situation.cloud_time = gauge->cloud_time / gauge->cloud_chunks;
		situation.result_bytes = gauge->cloud_result_bytes / gauge->cloud_chunks;
		if (gauge->edge_chunks == 0)
			situation.edge_cpu = situation.cloud_time;
	}
	if (gauge->page_chunks > 0)
		situation.page_bytes = gauge->page_bytes / gauge->page_chunks;
	return situation;
}
