/*
 * scan.c
 *		Walks chunks and pages, reading only what the filter cannot rule out.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "engine/filter.h"
#include "engine/limit.h"
#include "engine/scan.h"
#include "engine/seek.h"

static void
mark_used_columns(CedScan *scan)
{
	const Ced__ScanSpec *spec = scan->spec;

	for (size_t i = 0; i < spec->n_outputs; i++)
		scan->columns[spec->outputs[i]].used = true;
	for (size_t i = 0; i < spec->n_exprs; i++)
		if (spec->exprs[i]->op == CED__EXPR__OP__COLUMN)
			scan->columns[spec->exprs[i]->column].used = true;
}

void
ced_scan_set_fill(CedScan *scan, uint32 column, const Ced__Value *fill)
{
	/* Those of the dictionaries that are read count upwards. */
	static uint64 generation = PG_UINT64_MAX / 2;
	CedScanColumn *state = &scan->columns[column];

	if (fill == state->fill_value)
		return;
	state->fill_value = fill;
	if (fill == NULL || ced_type_kind(scan->spec->columns[column]->type) != CED_BYTES)
		return;
	ced_dictionary_clear(&state->fill);
	ced_dictionary_add(&state->fill, fill->data.data, fill->data.len);
	state->fill.dictionary.generation = generation--;
}

CedScan *
ced_scan_create(const Ced__ScanSpec *spec)
{
	CedScan *scan = palloc0(sizeof(CedScan));

	scan->spec = spec;
	scan->context = CurrentMemoryContext;
	scan->columns = palloc0(spec->n_columns * sizeof(CedScanColumn));
	scan->computed = palloc0(spec->n_exprs * sizeof(struct CedComputed *));
	scan->apply_predicate = ced_filter_apply;
	scan->matches = palloc0(spec->n_predicates * sizeof(CedMatches));
	for (size_t i = 0; i < spec->n_columns; i++)
	{
		ced_dictionary_init(&scan->columns[i].fill);
		ced_scan_set_fill(scan, i, spec->columns[i]->fill);
	}
	mark_used_columns(scan);
	if (spec->limit != NULL)
		scan->limit = ced_limit_create(scan);
	return scan;
}

void
ced_scan_bind(CedScan *scan, CedSegment *segment, const int32 *column_map, const uint64 *deleted)
{
	scan->segment = segment;
	scan->column_map = column_map;
	scan->deleted = deleted;
	scan->pages_left = 0;
	scan->has_candidates = scan->has_series_index = false;
	for (size_t i = 0; i < scan->spec->n_columns; i++)
	{
		scan->columns[i].reader = NULL;
		scan->columns[i].cache = NULL;
		scan->columns[i].page = -1;
	}
}

static CedVerdict
judge(CedScan *scan)
{
	if (scan->spec->n_filter == 0)
		return CED_ALL;
	if (scan->scope != CED_SCOPE_TIMES && !ced_seek_allows(scan))
		return CED_NONE;
	return ced_filter_judge(scan, scan->spec->filter[0]);
}

CedVerdict
ced_scan_judge_times(CedScan *scan, int64 min_time, int64 max_time)
{
	scan->scope = CED_SCOPE_TIMES;
	scan->nrows = 1;
	scan->columns[CED_TIME_COLUMN].made_up_stats =
		(CedStats){.min = min_time, .max = max_time, .nvalues = 1};
	return scan->limit != NULL && ced_limit_excludes(scan->limit) ? CED_NONE : judge(scan);
}

static bool
newest_first(const CedScan *scan)
{
	return scan->limit != NULL && scan->spec->limit->newest_first;
}

static void
move_to_chunk(CedScan *scan, int step)
{
	uint32 chunk_rows = scan->segment->footer->chunk_pages * CED_PAGE_ROWS;

	Assert(step >= 0 && step < scan->segment->nchunks);
	scan->scope = CED_SCOPE_CHUNK;
	scan->chunk = newest_first(scan) ? scan->segment->nchunks - 1 - step : step;
	scan->first_row = scan->chunk * chunk_rows;
	scan->nrows = (int) Min(chunk_rows, scan->segment->footer->rows - scan->first_row);
}

bool
ced_scan_enter_chunk(CedScan *scan, int step)
{
	CHECK_FOR_INTERRUPTS();
	move_to_chunk(scan, step);
	scan->chunk_verdict = judge(scan);
	if (scan->chunk_verdict != CED_NONE && scan->limit != NULL && ced_limit_excludes(scan->limit))
		scan->chunk_verdict = CED_NONE;
	scan->pages_left = scan->chunk_verdict == CED_NONE ? 0 : CED_PIECES(scan->nrows, CED_PAGE_ROWS);
	return scan->pages_left > 0;
}

/* Moves to the chunk's next page that statistics do not rule out. */
static CedVerdict
next_candidate_page(CedScan *scan)
{
	while (scan->pages_left > 0)
	{
		CedVerdict verdict;

		if (scan->scope == CED_SCOPE_PAGE)
			scan->page += newest_first(scan) ? -1 : 1;
		else
			scan->page = (int) (scan->first_row / CED_PAGE_ROWS) +
						 (newest_first(scan) ? scan->pages_left - 1 : 0);
		scan->pages_left--;
		scan->scope = CED_SCOPE_PAGE;
		scan->first_row = scan->page * CED_PAGE_ROWS;
		scan->nrows = ced_page_rows(scan->segment->footer->rows, scan->page);

		verdict = scan->chunk_verdict == CED_ALL ? CED_ALL : judge(scan);
		if (verdict != CED_NONE && (scan->limit == NULL || !ced_limit_excludes(scan->limit)))
			return verdict;
	}
	return CED_NONE;
}

bool
ced_scan_next_page(CedScan *scan)
{
	CedVerdict verdict;

	while ((verdict = next_candidate_page(scan)) != CED_NONE)
	{
		CHECK_FOR_INTERRUPTS();

		/* Deleted rows go first: an expression must not fail on one of them. */
		ced_page_live_rows(scan->segment->footer->rows, scan->page, scan->deleted, &scan->keep);
		if (verdict == CED_SOME && !ced_rows_empty(&scan->keep))
			ced_filter_apply(scan, scan->spec->filter[0], &scan->keep);
		if (scan->limit != NULL && !ced_rows_empty(&scan->keep))
			ced_limit_apply(scan->limit);
		if (ced_rows_empty(&scan->keep))
			continue;
		scan->rows_read += scan->nrows;
		return true;
	}
	return false;
}

void
ced_scan_fetch_chunk(CedScan *scan)
{
	while (next_candidate_page(scan) != CED_NONE)
		for (uint32 i = 0; i < scan->spec->n_columns; i++)
			if (scan->columns[i].used && ced_scan_reader(scan, i) != NULL)
			{
				ced_column_dictionary(scan->columns[i].reader);
				ced_column_fetch_page(scan->columns[i].reader, scan->page);
			}
}

int64
ced_scan_earliest_time(CedScan *scan, int step)
{
	int64 earliest = PG_INT64_MAX;

	for (; step < scan->segment->nchunks; step++)
	{
		int64 time;

		move_to_chunk(scan, step);
		time = ced_scan_stats(scan, CED_TIME_COLUMN)->min;
		earliest = Min(earliest, time);
	}
	return earliest;
}

bool
ced_scan_keeps_all(const CedScan *scan)
{
	if (scan->scope == CED_SCOPE_PAGE)
		return ced_kernels->count(&scan->keep, 0, scan->nrows) == scan->nrows;
	for (int i = 0; scan->deleted != NULL && i < CED_PIECES(scan->nrows, 64); i++)
		if (scan->deleted[scan->first_row / 64 + i] != 0)
			return false;
	return scan->chunk_verdict == CED_ALL;
}
