/*
 * reply.c
 *		What an edge does with the reply to a lease: open it, check it, and use it.
 *
 * An input is a byte that picks a scene, and a sealed reply.  Rows and groups
 * that ced_lease_check() has accepted must be readable.
 */
#include "postgres.h"

#include "cloud/request.h"
#include "collab/lease.h"
#include "driver.h"
#include "engine/group_stream.h"
#include "leases.h"

typedef struct Accepted
{
	const CedLease *lease;
	const Ced__ScanSpec *spec;
} Accepted;

static void
add_seed(void *arg)
{
	uint8 scene = *(int *) arg;
	const Ced__ScanSpec *spec;
	StringInfoData seed;

	if (lease_send(scene, &spec) == NULL)
		return;
	initStringInfo(&seed);
	CED_APPEND(&seed, scene);
	ced_serve_request(lease_request.data, lease_request.len, &seed);
	fuzz_add_seed(&seed);
}

void
target_setup(Random *random)
{
	lease_setup(random);

	/* Some scans overflow or divide by zero, and leave no seed. */
	for (int i = 0; i < LEASE_SCENES; i++)
		shim_try(add_seed, &i);
}

static void
read_rows(void *arg)
{
	const Accepted *accepted = arg;
	const CedSegment *rows = accepted->lease->rows;

	for (size_t i = 0; i < accepted->spec->n_outputs; i++)
	{
		Oid type = accepted->spec->columns[accepted->spec->outputs[i]]->type;
		CedColumnReader *reader = ced_segment_column(rows, (int) i, type);
		CedVector *vector = ced_vector_create(CurrentMemoryContext, type);

		for (uint32 page = 0; page * CED_PAGE_ROWS < rows->footer->rows; page++)
		{
			ced_column_read_page(reader, (int) page, vector);
			fuzz_observe_vector(vector);
		}
	}
}

static void
merge_groups(void *arg)
{
	const Accepted *accepted = arg;
	const Ced__LeaseResult *result = accepted->lease->result;
	CedGroupStream *grouping =
		ced_group_stream_create(ced_scan_create(accepted->spec), false, &(CedSorter){0});

	ced_group_stream_merge(grouping, (const char *) result->groups.data, result->groups.len);
	while (ced_group_stream_drain(grouping))
		;
	ced_sorter_end(grouping->spill);
}

/* Checksums are off here, so unlike on a real edge a page may still prove damaged. */
static void
scan_pages(const CedLease *lease, const Ced__ScanSpec *spec)
{
	CedScan *scan = ced_scan_create(spec);

	for (int i = 0; i < lease->nranges; i++)
	{
		CedRange range = ced_lease_covered(lease, i);
		const CedPart *part = range.part;
		CedSource *source = ced_pages_source(&lease_host, part, lease->result->stretches[i]);

		FUZZ_REQUIRE(range.first <= range.end && range.end <= lease->ranges[i].end);
		if (range.first == range.end)
			continue;
		ced_scan_bind(scan, ced_segment_open(source, part->checksum), part->column_map,
					  part->deleted);
		for (int step = range.first; step < range.end; step++)
			if (ced_scan_enter_chunk(scan, step))
				while (ced_scan_next_page(scan))
					FUZZ_OBSERVE(scan->keep);
	}
}

void
target_run(const char *bytes, size_t length)
{
	CedCursor in = {bytes, length, "the input"};
	const Ced__ScanSpec *spec;
	CedLease *lease = lease_send(*ced_cursor_take(&in, 1), &spec);
	const char *problem;

	if (lease == NULL)
		return;
	lease->call->reply = ced_message_open(&ced__reply__descriptor, in.next, in.left, &problem);
	problem = ced_lease_check(lease, &lease_host, spec);
	if (problem != NULL)
		fuzz_observe(problem, strlen(problem));
	else if (lease->send_pages)
		scan_pages(lease, spec);
	else if (spec->grouped)
	{
		/* Sums may overflow, as they would on the edge. */
		problem = shim_try(merge_groups, &(Accepted){lease, spec});
		FUZZ_REQUIRE(problem == NULL || geterrcode() != ERRCODE_DATA_CORRUPTED);
	}
	else if (lease->rows != NULL)
		FUZZ_REQUIRE(shim_try(read_rows, &(Accepted){lease, spec}) == NULL);
}
