/*
 * lease.c
 *		Runs an edge's scan over some chunks of a replica's segments.
 *
 * A reply stands for exactly the chunks before its positions.  The cloud stops
 * early once the reply is large or has taken long, and the edge asks again.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "cloud/admission.h"
#include "cloud/evict.h"
#include "cloud/request.h"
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

	/* The reply so far, in one of three forms */
	CedGroups *groups;
	CedBatch *rows;
	size_t page_bytes;

	/* The stretch in hand */
	const Ced__Stretch *stretch;
	Ced__StretchResult *result;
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
	if (stretch->deleted.len > 0 &&
		(deleted = ced_message_expand(stretch->deleted, CED_BITMAP_BYTES(footer->rows))) == NULL)
		return false;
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

	Assert(position->row_offset % chunk_rows == 0 &&
		   position->row_offset < run->stretch->end_offset);
	do
	{
		if (!ced_scan_enter_chunk(run->scan, (int) (position->row_offset / chunk_rows)))
			run->result->skipped_chunks++;
		else if (!add_chunk(run))
			ced_refuse(ERRCODE_PROGRAM_LIMIT_EXCEEDED, "one chunk gives too many rows or groups");
		position->row_offset += chunk_rows;
	} while (position->row_offset < run->stretch->end_offset && !has_done_enough(run));
	position->window_start =
		ced_scan_earliest_time(run->scan, (int) (position->row_offset / chunk_rows));
}

/* A short form has no pages to send, so the edge downloads it. */
static void
read_stretch(void *arg)
{
	Run *run = arg;
	const Ced__SegmentRef *wanted = run->stretch->segment;
	bool sends_pages = run->groups == NULL && run->rows == NULL;
	Recorder *recorder;
	CedSegment *segment;

	run->file = run->request->kind->open(run->request, wanted, true);
	run->result->missing = run->file == NULL || (sends_pages && run->file->is_expanded);
	if (run->result->missing)
		return;
	recorder = sends_pages ? start_recording(run) : NULL;
	segment = ced_segment_open(sends_pages ? &recorder->source : run->file, wanted->checksum);
	if (!bind_stretch(run, segment))
		ced_refuse(ERRCODE_PROTOCOL_VIOLATION, "the lease does not fit its segment");
	run_chunks(run);
	if (sends_pages)
		finish_recording(run, recorder);
}

/* Damage to an archive gets the lease refused.  A cache drops the file, which makes it a miss. */
static void
run_stretch(Run *run)
{
	const char *damage = NULL;
	const char *path;

	run->has_results = false;
	if (run->request->message->table->archived)
		read_stretch(run);
	else
		damage = ced_find_damage(read_stretch, run);
	if (damage == NULL)
		return;
	path = ced_cache_segment_path(run->request->directory, run->stretch->segment->id.data);
	ereport(LOG, errmsg("dropping file \"%s\" because %s", path, damage));
	ced_evict_file(path);
	if (run->has_results)
		ced_refuse(CED_ERRCODE_MISS, "a cached segment was damaged");
	run->result->missing = true;
	run->result->skipped_chunks = 0;
	*run->result->position = *run->stretch->position;
}

static void
check_lease(const Ced__Lease *lease, const Ced__ScanSpec *spec)
{
	const char *problem;

	if (spec == NULL || lease->n_stretches > CED_MAX_STRETCHES)
		ced_refuse(ERRCODE_PROTOCOL_VIOLATION, "the lease is malformed or too large");
	ced_require_known(&spec->base);
	for (size_t i = 0; i < lease->n_stretches; i++)
	{
		const Ced__Stretch *stretch = lease->stretches[i];

		ced_require_segment(stretch->segment);
		if (stretch->position == NULL || stretch->position->row_offset >= stretch->end_offset ||
			stretch->n_column_map != spec->n_columns)
			ced_refuse(ERRCODE_PROTOCOL_VIOLATION, "the lease is malformed");
	}
	if ((problem = ced_spec_problem(spec)) != NULL)
		ced_refuse(ERRCODE_PROGRAM_LIMIT_EXCEEDED, problem);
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
	Ced__LeaseResult *result = ced_message_new(&ced__lease_result__descriptor);
	MemoryContext reading;

	check_lease(lease, spec);
	prepare_reply(&run, lease, spec);
	result->n_stretches = lease->n_stretches;
	result->stretches = palloc(lease->n_stretches * sizeof(Ced__StretchResult *));
	reading = AllocSetContextCreate(run.context, "ced segment", ALLOCSET_DEFAULT_SIZES);
	for (size_t i = 0; i < lease->n_stretches; i++)
	{
		run.stretch = lease->stretches[i];
		run.result = result->stretches[i] = ced_message_new(&ced__stretch_result__descriptor);
		run.result->position = ced_message_new(&ced__scan_position__descriptor);
		*run.result->position = *run.stretch->position;
		if (i > 0 && has_done_enough(&run))
			continue;
		MemoryContextSwitchTo(reading);
		run_stretch(&run);
		MemoryContextSwitchTo(run.context);
		MemoryContextReset(reading);
	}
	finish_reply(&run, result);
}
