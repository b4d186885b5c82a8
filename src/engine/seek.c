/*
 * seek.c
 *		Turns a filter into questions for a segment's indexes.
 *
 * Each function here either adds to "pages" all that may have a row for its
 * predicate, or returns false because it cannot tell.
 */
#include "postgres.h"

#include "engine/filter.h"
#include "engine/seek.h"
#include "format/index.h"
#include "format/locator.h"

/* So few pages are read sooner than another index is. */
#define FEW_PAGES 2

/* With fewer rows than this for each series, their index is about as long as their column. */
#define MIN_SERIES_ROWS 4

static bool add_pages(CedScan *scan, uint32 number, CedPages *pages);

/* The spec's column that a predicate tests, if the segment holds it in that form; else -1. */
static int
tested_column(CedScan *scan, const Ced__Predicate *predicate)
{
	const Ced__Expr *expr = scan->spec->exprs[predicate->args[0]];
	const CedColumnReader *reader =
		expr->op == CED__EXPR__OP__COLUMN ? ced_scan_reader(scan, expr->column) : NULL;

	return reader != NULL && reader->converter == NULL ? (int) expr->column : -1;
}

/* The column's number in the series index, if that is worth asking about it; else -1. */
static int
find_in_series_index(const CedScan *scan, int column)
{
	const Ced__Footer *footer = scan->segment->footer;
	const Ced__Column *stored = footer->columns[scan->column_map[column]];

	/* Only codes in a shared dictionary mean the same in all of the index. */
	if (footer->series_count > footer->rows / MIN_SERIES_ROWS ||
		(ced_type_kind(stored->type) == CED_BYTES && stored->dictionary == NULL))
		return -1;
	return ced_index_find_series(scan->segment, scan->column_map[column]);
}

static bool
add_keys(CedScan *scan, int column, CedKeyRanges keys, CedPages *pages)
{
	int locator = ced_index_find_locator(scan->segment, scan->column_map[column]);
	int series = find_in_series_index(scan, column);

	if (locator >= 0)
		return ced_index_locate(scan->segment, locator, keys, pages);
	if (series >= 0)
		ced_index_series_pages(scan->segment, series, keys, false, pages);
	return series >= 0;
}

static bool
add_strings(CedScan *scan, int column, const Ced__Predicate *predicate, CedPages *pages)
{
	bool by_hash = ced_index_find_locator(scan->segment, scan->column_map[column]) >= 0;
	int64 *bounds;
	bool known;

	if (predicate->negated || (!by_hash && find_in_series_index(scan, column) < 0))
		return false;
	bounds = MemoryContextAlloc(scan->context, predicate->n_strings * 2 * sizeof(int64));
	for (size_t i = 0; i < predicate->n_strings; i++)
	{
		ProtobufCBinaryData string = predicate->strings[i];

		bounds[2 * i] = bounds[2 * i + 1] =
			by_hash ? ced_locator_hash(string.data, string.len)
					: ced_column_find_code(ced_scan_reader(scan, column), string.data, string.len);
	}
	qsort(bounds, predicate->n_strings, 2 * sizeof(int64), ced_compare_keys);
	known = add_keys(scan, column, (CedKeyRanges){bounds, predicate->n_strings}, pages);
	pfree(bounds);
	return known;
}

static bool
add_nulls(CedScan *scan, const Ced__Predicate *unwanted, CedPages *pages)
{
	int column = unwanted->op == CED__PREDICATE__OP__NOT_NULL ? tested_column(scan, unwanted) : -1;
	int series = column >= 0 ? find_in_series_index(scan, column) : -1;

	if (series >= 0)
		ced_index_series_pages(scan->segment, series, (CedKeyRanges){NULL, 0}, true, pages);
	return series >= 0;
}

static bool
add_conjunction(CedScan *scan, const Ced__Predicate *predicate, CedPages *pages)
{
	CedPages common;
	bool known = false;

	ced_rows_fill(&common, CED_PAGE_ROWS);
	for (size_t i = 0; i < predicate->n_args; i++)
	{
		CedPages child = {{0}};

		if (!add_pages(scan, predicate->args[i], &child))
			continue;
		known = true;
		ced_rows_intersect(&common, &child);
		if (ced_kernels->count(&common, 0, CED_PAGE_ROWS) <= FEW_PAGES)
			break;
	}
	if (known)
		ced_rows_unite(pages, &common);
	return known;
}

static bool
add_pages(CedScan *scan, uint32 number, CedPages *pages)
{
	const Ced__Predicate *predicate = scan->spec->predicates[number];
	int column;

	switch (predicate->op)
	{
		case CED__PREDICATE__OP__AND:
			return add_conjunction(scan, predicate, pages);
		case CED__PREDICATE__OP__OR:
			for (size_t i = 0; i < predicate->n_args; i++)
				if (!add_pages(scan, predicate->args[i], pages))
					return false;
			return true;
		case CED__PREDICATE__OP__UNLESS:
			return add_nulls(scan, scan->spec->predicates[predicate->args[0]], pages);
		case CED__PREDICATE__OP__RANGES:
			column = tested_column(scan, predicate);
			return column >= 0 && add_keys(scan, column, ced_predicate_ranges(predicate), pages);
		case CED__PREDICATE__OP__TEXT_IN:
			column = tested_column(scan, predicate);
			return column >= 0 && add_strings(scan, column, predicate, pages);
		default:
			return false;
	}
}

void
ced_seek_find_candidates(CedScan *scan)
{
	const Ced__Footer *footer = scan->segment->footer;
	CedPages found = {{0}};

	Assert(scan->spec->n_filter == 1);
	ced_rows_fill(&scan->candidates, CED_PIECES((int) footer->rows, CED_PAGE_ROWS));
	if (footer->series_count + footer->n_locators > 0 &&
		add_pages(scan, scan->spec->filter[0], &found))
		ced_rows_intersect(&scan->candidates, &found);
	scan->has_candidates = true;
}
