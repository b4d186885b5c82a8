/*
 * lease.c
 *		Runs an edge's scan over some chunks of cached segments.
 *
 * A reply stands for exactly the chunks before its positions.  The cloud stops
 * early once the reply is large or has taken long, and the edge asks again.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "cloud/admission.h"
#include "cloud/requests.h"
#include "engine/groups.h"
#include "format/damage.h"
#include "server/clock.h"

/* No chunk is begun past these. */
#define ENOUGH_BYTES ((size_t) 4 * 1024 * 1024)
#define ENOUGH_SECONDS 0.1

/* A chunk that takes the reply past this gets the lease refused. */
#define TOO_MANY_BYTES ((size_t) 48 * 1024 * 1024)

typedef struct Span
{
	uint32 offset;
	uint32 length;
} Span;

/* A source that notes which of another's bytes are read. */
typedef struct Recorder
{
	CedSource source;
	CedSource *file;
	StringInfoData spans;
	size_t *bytes;
} Recorder;

typedef struct Run
{
	CedRequest *request;
	MemoryContext context;
	double started_at;
	CedScan *scan;
	const char *refusal;

	/* The reply so far, in one of three forms */
	CedGroups *groups;
	CedBatch *rows;
	size_t page_bytes;

	/* The stretch in hand */
	const Ced__Stretch *stretch;
	Ced__StretchResult *result;
	const char *path; /* in the cache */
	CedSource *file;
	bool has_results; /* some of its rows are in the reply */
} Run;

static void
record_read(CedSource *source, uint32 offset, uint32 length, char *to)
{
	Recorder *recorder = (Recorder *) source;
	Span span = {offset, length};

	recorder->file->read(recorder->file, offset, length, to);
	CED_APPEND(&recorder->spans, span);
	*recorder->bytes += length;
}

static Recorder *
start_recording(Run *run)
{
	Recorder *recorder = palloc(sizeof(Recorder));

	recorder->source =
		(CedSource){.name = run->file->name, .size = run->file->size, .read = record_read};
	recorder->file = run->file;
	recorder->bytes = &run->page_bytes;
	initStringInfo(&recorder->spans);
	return recorder;
}

static int
by_offset(const void *a, const void *b)
{
	return (((const Span *) a)->offset > ((const Span *) b)->offset) -
		   (((const Span *) a)->offset < ((const Span *) b)->offset);
}

/* Joins the spans that touch, and copies their bytes into the result. */
static void
finish_recording(Run *run, Recorder *recorder)
{
	MemoryContext caller = MemoryContextSwitchTo(run->context);
	Span *spans = (Span *) recorder->spans.data;
	size_t count = recorder->spans.len / sizeof(Span);

	qsort(spans, count, sizeof(Span), by_offset);
	run->result->pages = palloc(count * sizeof(Ced__Extent *));
	for (size_t i = 0; i < count;)
	{
		Ced__Extent *extent = ced_message_new(&ced__extent__descriptor);
		uint32 end = extent->offset = spans[i].offset;

		for (; i < count && spans[i].offset <= end; i++)
			end = Max(end, spans[i].offset + spans[i].length);
		extent->data = ced_binary(palloc(end - extent->offset), end - extent->offset);
		run->file->read(run->file, extent->offset, extent->data.len, (char *) extent->data.data);
		run->result->pages[run->result->n_pages++] = extent;
	}
	MemoryContextSwitchTo(caller);
}

static size_t
reply_size(const Run *run)
{
	if (run->groups != NULL)
		return ced_groups_memory(run->groups);
	return run->rows != NULL ? Max(ced_batch_memory(run->rows), run->rows->nrows * sizeof(int64))
							 : run->page_bytes;
}

static bool
has_done_enough(const Run *run)
{
	return reply_size(run) > ENOUGH_BYTES || ced_clock() - run->started_at > ENOUGH_SECONDS;
}

static bool
add_rows(Run *run)
{
	CedScan *scan = run->scan;

	while (ced_scan_next_page(scan))
	{
		int count = ced_kernels->count(&scan->keep, 0, scan->nrows);

		if (reply_size(run) > TOO_MANY_BYTES || run->rows->nrows + count > run->rows->max_rows)
			return false;
		ced_batch_reserve(run->rows, count);
		for (size_t i = 0; i < scan->spec->n_outputs; i++)
			ced_batch_copy_vector(run->rows, (int) i, ced_scan_vector(scan, scan->spec->outputs[i]),
								  &scan->keep);
		run->rows->nrows += count;
	}
	return true;
}

static bool
add_chunk(Run *run)
{
	run->has_results = true;
	if (run->groups != NULL)
		return ced_groups_add_chunk(run->groups, TOO_MANY_BYTES);
	if (run->rows == NULL)
		ced_scan_fetch_chunk(run->scan);
	return (run->rows == NULL || add_rows(run)) && reply_size(run) <= TOO_MANY_BYTES;
}

/* False if the edge describes the segment wrongly, which is no reason to drop the file. */
static bool
bind_stretch(Run *run, CedSegment *segment)
{
	const Ced__Stretch *stretch = run->stretch;
	const Ced__Footer *footer = segment->footer;
	uint32 chunk_rows = footer->chunk_pages * CED_PAGE_ROWS;
	const uint64 *deleted = NULL;

	for (size_t i = 0; i < stretch->n_column_map; i++)
	{
		const Ced__ScanColumn *wanted = run->scan->spec->columns[i];
		int32 column = stretch->column_map[i];

		if (column >= 0 &&
			!ced_segment_has_column(segment, column, wanted->type, ced_scan_column_scale(wanted)))
			return false;
	}
	if (stretch->deleted.len > 0)
	{
		size_t size = CED_BITMAP_BYTES(footer->rows);

		deleted = stretch->deleted.len == size ? (uint64 *) stretch->deleted.data
											   : ced_message_expand(stretch->deleted, size);
		if (deleted == NULL)
			return false;
	}
	ced_scan_bind(run->scan, segment, stretch->column_map, deleted);
	return stretch->position->row_offset % chunk_rows == 0 &&
		   stretch->end_offset % chunk_rows == 0 &&
		   stretch->end_offset / chunk_rows <= (uint32) segment->nchunks;
}

static void
run_chunks(Run *run)
{
	Ced__ScanPosition *position = run->result->position;
	uint32 chunk_rows = run->scan->segment->footer->chunk_pages * CED_PAGE_ROWS;

	do
	{
		if (!ced_scan_enter_chunk(run->scan, (int) (position->row_offset / chunk_rows)))
			run->result->skipped_chunks++;
		else if (!add_chunk(run))
			run->refusal = "one chunk gives too many rows or groups";
		position->row_offset += chunk_rows;
	} while (position->row_offset < run->stretch->end_offset && run->refusal == NULL &&
			 !has_done_enough(run));
	position->window_start =
		ced_scan_earliest_time(run->scan, (int) (position->row_offset / chunk_rows));
}

static void
read_stretch(void *arg)
{
	Run *run = arg;
	const Ced__SegmentRef *wanted = run->stretch->segment;
	Recorder *recorder = NULL;
	CedSegment *segment;

	if (run->path != NULL)
		run->file = ced_file_open(run->path, "a cached segment", wanted->size);
	run->result->missing = run->file == NULL;
	if (run->file == NULL)
		return;
	if (run->groups == NULL && run->rows == NULL)
		recorder = start_recording(run);
	segment = ced_segment_open(recorder != NULL ? &recorder->source : run->file, wanted->checksum);
	if (!bind_stretch(run, segment))
	{
		run->refusal = "the lease does not fit its segment";
		return;
	}
	run_chunks(run);
	if (recorder != NULL && run->refusal == NULL)
		finish_recording(run, recorder);
	if (run->path != NULL)
		ced_cache_touch(run->path, ced_cache_now());
}

/* Returns false if the lease is spoiled. */
static bool
run_stretch(Run *run)
{
	CedRequest *request = run->request;
	const char *damage;

	if (request->open_archived != NULL)
		run->file = request->open_archived(request, run->stretch->segment,
										   run->groups == NULL && run->rows == NULL);
	else
		run->path = ced_cache_segment_path(request->directory, run->stretch->segment->id.data);
	run->has_results = false;
	damage = ced_find_damage(read_stretch, run);
	if (damage != NULL && run->path == NULL)
		ced_refuse(request, damage);
	else if (damage != NULL)
	{
		ereport(LOG, errmsg("dropping file \"%s\" because %s", run->path, damage));
		ced_cache_remove(run->path);
		run->result->missing = true;
		run->result->skipped_chunks = 0;
		*run->result->position = *run->stretch->position;
		if (run->has_results)
			ced_decline(run->request, CED__REPLY__STATUS__MISS, "a cached segment was damaged");
	}
	else if (run->refusal != NULL)
		ced_refuse(run->request, run->refusal);
	return run->request->reply->status == CED__REPLY__STATUS__OK;
}

static const char *
lease_problem(const Ced__Lease *lease, const Ced__ScanSpec *spec)
{
	if (spec == NULL || lease->n_stretches > CED_MAX_STRETCHES)
		return "the lease is malformed or too large";
	for (size_t i = 0; i < lease->n_stretches; i++)
	{
		const Ced__Stretch *stretch = lease->stretches[i];

		if (!ced_segment_ref_is_valid(stretch->segment) || stretch->position == NULL ||
			stretch->position->row_offset >= stretch->end_offset ||
			stretch->n_column_map != spec->n_columns)
			return "the lease is malformed";
	}
	return ced_spec_problem(spec);
}

static void
prepare_reply(Run *run, const Ced__Lease *lease, const Ced__ScanSpec *spec)
{
	Oid *types = palloc(spec->n_outputs * sizeof(Oid));

	run->scan = ced_scan_create(spec);
	if (lease->mode == CED__LEASE__MODE__PAGES)
		return;
	for (size_t i = 0; i < spec->n_outputs; i++)
		types[i] = spec->columns[spec->outputs[i]]->type;
	if (spec->grouped)
		run->groups = ced_groups_create(run->scan, ced_record_create(run->scan->spec, NULL));
	else
		run->rows = ced_batch_create((int) spec->n_outputs, types);
}

static void
finish_reply(Run *run, Ced__LeaseResult *result)
{
	StringInfoData out;

	initStringInfo(&out);
	if (run->groups != NULL)
	{
		ced_groups_take_all(run->groups, &out);
		result->groups = ced_binary(out.data, out.len);
	}
	else if (run->rows != NULL && run->rows->nrows > 0)
	{
		ced_segment_write(&out, run->rows,
						  &(CedLayout){.chunk_pages = CED_MAX_CHUNK_PAGES, .time_column = -1});
		result->rows = ced_binary(out.data, out.len);
	}
	result->microseconds = (uint32) ((ced_clock() - run->started_at) * 1e6);
	result->lanes = ced_admission_lanes();
	run->request->reply->lease = result;
}

void
ced_serve_lease(CedRequest *request)
{
	const Ced__Lease *lease = request->message->lease;
	Run run = {.request = request, .context = CurrentMemoryContext, .started_at = ced_clock()};
	Ced__ScanSpec *spec =
		ced_message_unpack(&ced__scan_spec__descriptor, lease->spec.data, lease->spec.len);
	const char *problem = lease_problem(lease, spec);
	Ced__LeaseResult *result = ced_message_new(&ced__lease_result__descriptor);
	MemoryContext reading;

	if (spec != NULL && !ced_understands(request, &spec->base))
		return;
	if (problem != NULL)
	{
		ced_refuse(request, problem);
		return;
	}
	prepare_reply(&run, lease, spec);
	result->n_stretches = lease->n_stretches;
	result->stretches = palloc(lease->n_stretches * sizeof(Ced__StretchResult *));
	reading = AllocSetContextCreate(run.context, "ced segment", ALLOCSET_DEFAULT_SIZES);
	for (size_t i = 0; i < lease->n_stretches; i++)
	{
		bool fine;

		run.stretch = lease->stretches[i];
		run.result = result->stretches[i] = ced_message_new(&ced__stretch_result__descriptor);
		run.result->position = ced_message_new(&ced__scan_position__descriptor);
		*run.result->position = *run.stretch->position;
		if (i > 0 && has_done_enough(&run))
			continue;
		MemoryContextSwitchTo(reading);
		fine = run_stretch(&run);
		MemoryContextSwitchTo(run.context);
		if (!fine)
			return;
		MemoryContextReset(reading);
	}
	finish_reply(&run, result);
}
