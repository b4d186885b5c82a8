/*
 * filter.c
 *		Judges predicates by statistics, and evaluates them where that fails.
 *
 * Comparisons arrive as ranges of keys, which a narrow vector turns into ranges
 * of its offsets.  String predicates run once for each dictionary entry.
 */
#include "postgres.h"

#include "catalog/pg_collation_d.h"
#include "miscadmin.h"
#include "utils/fmgrprotos.h"

#include "engine/expr.h"
#include "engine/filter.h"

/* With more ranges than this in play, searching for each row beats a pass for each range. */
#define MAX_RANGE_PASSES 16

/* The key of -0, which compares equal to the next one */
#define NEGATIVE_ZERO (-1)

/* The index of the first range that does not end below "key". */
static size_t
find_range(const Ced__Predicate *predicate, int64 key)
{
	size_t low = 0;
	size_t high = predicate->n_bounds / 2;

	while (low < high)
	{
		size_t middle = (low + high) / 2;

		if (predicate->bounds[2 * middle + 1] < key)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static CedVerdict
judge_ranges(const Ced__Predicate *predicate, int64 min, int64 max)
{
	size_t at = 2 * find_range(predicate, min);

	if (at == predicate->n_bounds || predicate->bounds[at] > max)
		return CED_NONE;
	return predicate->bounds[at] <= min && predicate->bounds[at + 1] >= max ? CED_ALL : CED_SOME;
}

static bool
list_contains(const Ced__Predicate *predicate, const bytea *entry)
{
	size_t low = 0;
	size_t high = predicate->n_strings;

	while (low < high)
	{
		size_t middle = (low + high) / 2;
		int order =
			ced_bytes_compare(predicate->strings[middle].data, predicate->strings[middle].len,
							  VARDATA(entry), ced_entry_length(entry));

		if (order == 0)
			return true;
		if (order < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return false;
}

static bool
is_like(CedScan *scan, const Ced__Predicate *predicate, CedMatches *matches, bytea *entry)
{
	if (matches->pattern == NULL)
	{
		size_t length = predicate->strings[0].len;

		matches->pattern = MemoryContextAlloc(scan->context, VARHDRSZ + length);
		SET_VARSIZE(matches->pattern, VARHDRSZ + length);
		if (length > 0)
			memcpy(VARDATA(matches->pattern), predicate->strings[0].data, length);
	}
	CHECK_FOR_INTERRUPTS();
	return DatumGetBool(DirectFunctionCall2Coll(scan->spec->utf8 ? textlike : bytealike,
												C_COLLATION_OID, PointerGetDatum(entry),
												PointerGetDatum(matches->pattern)));
}

static const CedMatches *
match_dictionary(CedScan *scan, uint32 number, const CedDictionary *dictionary)
{
	const Ced__Predicate *predicate = scan->spec->predicates[number];
	CedMatches *matches = &scan->matches[number];
	size_t count = dictionary->count;

	if (matches->generation == dictionary->generation)
		return matches;
	if (matches->before != NULL)
		pfree(matches->before);
	matches->before = MemoryContextAlloc(scan->context, (count + 1) * sizeof(uint32) + count);
	matches->match = (uint8 *) (matches->before + count + 1);
	matches->before[0] = 0;
	for (uint32 code = 0; code < count; code++)
	{
		bytea *entry = ced_dictionary_entry(dictionary, code);
		bool found = predicate->op == CED__PREDICATE__OP__LIKE
						 ? is_like(scan, predicate, matches, entry)
						 : list_contains(predicate, entry);

		matches->match[code] = found != (predicate->negated != 0);
		matches->before[code + 1] = matches->before[code] + matches->match[code];
	}
	matches->count = count;
	matches->generation = dictionary->generation;
	return matches;
}

static CedVerdict
judge_strings(CedScan *scan, uint32 number, const CedStats *stats)
{
	const Ced__Expr *column = scan->spec->exprs[scan->spec->predicates[number]->args[0]];
	const CedDictionary *dictionary = ced_scan_dictionary(scan, column->column);
	const CedMatches *matches;
	int64 found;

	if (dictionary == NULL || stats->min < 0 || stats->max >= dictionary->count)
		return CED_SOME;
	matches = match_dictionary(scan, number, dictionary);
	found = matches->before[stats->max + 1] - matches->before[stats->min];
	return found == 0 ? CED_NONE : (found > stats->max - stats->min ? CED_ALL : CED_SOME);
}

static CedVerdict
judge_leaf(CedScan *scan, uint32 number)
{
	const Ced__Predicate *predicate = scan->spec->predicates[number];
	const CedStats *stats = ced_expr_stats(scan, predicate->args[0]);
	CedVerdict verdict;

	if (stats == NULL || predicate->op == CED__PREDICATE__OP__COMPARE)
		return CED_SOME;
	if (stats->nvalues == 0)
		return CED_NONE;
	if (predicate->op == CED__PREDICATE__OP__NOT_NULL)
		verdict = CED_ALL;
	else if (predicate->op == CED__PREDICATE__OP__RANGES)
		verdict = judge_ranges(predicate, stats->min, stats->max);
	else
		verdict = judge_strings(scan, number, stats);
	return stats->nvalues < (uint32) scan->nrows ? Min(verdict, CED_SOME) : verdict;
}

CedVerdict
ced_filter_judge(CedScan *scan, uint32 number)
{
	const Ced__Predicate *predicate = scan->spec->predicates[number];
	CedVerdict decisive = predicate->op == CED__PREDICATE__OP__AND ? CED_NONE : CED_ALL;
	CedVerdict verdict = CED_ALL - decisive;

	if (predicate->op == CED__PREDICATE__OP__UNLESS)
		return CED_ALL - ced_filter_judge(scan, predicate->args[0]);
	if (predicate->op != CED__PREDICATE__OP__AND && predicate->op != CED__PREDICATE__OP__OR)
		return judge_leaf(scan, number);

	for (size_t i = 0; i < predicate->n_args && verdict != decisive; i++)
	{
		CedVerdict child = ced_filter_judge(scan, predicate->args[i]);

		if (child == decisive || child == CED_SOME)
			verdict = child;
	}
	return verdict;
}

void
ced_filter_range(CedVector *vector, int64 low, int64 high, CedRows *keep)
{
	uint32 first;
	uint32 span;

	if (!vector->narrow)
		ced_kernels->keep_keys(ced_vector_keys(vector), vector->nrows, low,
							   (uint64) high - (uint64) low, keep);
	else if (ced_vector_offset_range(vector, low, high, &first, &span))
		ced_kernels->keep_offsets(vector->offsets, vector->nrows, first, span, keep);
	else
		ced_rows_fill(keep, 0);
}

static void
apply_ranges(const Ced__Predicate *predicate, const CedStats *stats, CedVector *vector,
			 CedRows *keep)
{
	size_t nranges = predicate->n_bounds / 2;
	size_t first = stats != NULL ? find_range(predicate, stats->min) : 0;
	size_t end = stats != NULL ? find_range(predicate, stats->max) + 1 : nranges;
	CedRows missed;

	end = Min(end, nranges);
	if (end - first == 1)
	{
		ced_filter_range(vector, predicate->bounds[2 * first], predicate->bounds[2 * first + 1],
						 keep);
		return;
	}
	if (end - first > MAX_RANGE_PASSES)
	{
		const int64 *keys = ced_vector_keys(vector);

		ced_foreach_row(row, keep)
			if (judge_ranges(predicate, keys[row], keys[row]) == CED_NONE)
				ced_bit_clear(keep->words, row);
		return;
	}
	missed = *keep;
	for (size_t i = first; i < end; i++)
	{
		CedRows inside = missed;

		ced_filter_range(vector, predicate->bounds[2 * i], predicate->bounds[2 * i + 1], &inside);
		ced_rows_subtract(&missed, &inside);
	}
	ced_rows_subtract(keep, &missed);
}

/* The lowest code that has "wanted" matches at or below it. */
static uint32
find_match(const CedMatches *matches, uint32 wanted)
{
	uint32 low = 0;
	uint32 high = matches->count - 1;

	while (low < high)
	{
		uint32 middle = (low + high) / 2;

		if (matches->before[middle + 1] < wanted)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void
apply_strings(const CedMatches *matches, CedVector *vector, CedRows *keep)
{
	uint32 total = matches->before[matches->count];
	uint32 first = find_match(matches, 1);

	if (total == 0)
		ced_rows_fill(keep, 0);
	else if (matches->before[first + total] == total)
		ced_filter_range(vector, first, first + total - 1, keep); /* no gaps between the matches */
	else if (vector->scale == 1)
		ced_kernels->keep_matches(vector->offsets, vector->nrows, matches->match + vector->base,
								  matches->count - (uint32) vector->base, keep);
	else
		ced_foreach_row(row, keep)
			if (!matches->match[ced_vector_integer(vector, row)])
				ced_bit_clear(keep->words, row);
}

static void
apply_comparison(uint32 outcomes, CedVector *left, CedVector *right, CedRows *keep)
{
	const int64 *a = ced_vector_keys(left);
	const int64 *b = ced_vector_keys(right);
	bool floats = left->kind == CED_FLOAT;

	ced_rows_intersect(keep, &right->valid);
	for (int base = 0; base < left->nrows; base += 64)
	{
		uint64 selected = 0;

		for (int row = Min(base + 64, left->nrows) - 1; row >= base; row--)
		{
			int64 x = a[row] + (floats & (a[row] == NEGATIVE_ZERO));
			int64 y = b[row] + (floats & (b[row] == NEGATIVE_ZERO));

			selected = selected * 2 + ((outcomes >> ((x >= y) + (x > y))) & 1);
		}
		keep->words[base / 64] &= selected;
	}
}

static void
apply_leaf(CedScan *scan, uint32 number, CedRows *keep)
{
	const Ced__Predicate *predicate = scan->spec->predicates[number];
	CedVerdict verdict = judge_leaf(scan, number);
	CedVector *vector;

	if (verdict != CED_SOME)
	{
		if (verdict == CED_NONE)
			ced_rows_fill(keep, 0);
		return;
	}
	vector = ced_expr_evaluate(scan, predicate->args[0], keep);
	if (predicate->op == CED__PREDICATE__OP__COMPARE)
		apply_comparison(predicate->outcomes, vector,
						 ced_expr_evaluate(scan, predicate->args[1], keep), keep);
	ced_rows_intersect(keep, &vector->valid);
	if (ced_rows_empty(keep))
		return;
	if (predicate->op == CED__PREDICATE__OP__RANGES)
		apply_ranges(predicate, ced_expr_stats(scan, predicate->args[0]), vector, keep);
	else if (vector->kind == CED_BYTES && predicate->op != CED__PREDICATE__OP__NOT_NULL)
		apply_strings(match_dictionary(scan, number, vector->dictionary), vector, keep);
}

/*
 * Each child sees only the rows that are still undecided, so a guard such as
 * "x <> 0 AND 1 / x > 2" protects what follows it, as it does in PostgreSQL.
 */
void
ced_filter_apply(CedScan *scan, uint32 number, CedRows *keep)
{
	const Ced__Predicate *predicate = scan->spec->predicates[number];
	CedRows missed;

	switch (predicate->op)
	{
		case CED__PREDICATE__OP__AND:
			for (size_t i = 0; i < predicate->n_args && !ced_rows_empty(keep); i++)
				ced_filter_apply(scan, predicate->args[i], keep);
			break;
		case CED__PREDICATE__OP__OR:
		case CED__PREDICATE__OP__UNLESS:
			missed = *keep;
			for (size_t i = 0; i < predicate->n_args && !ced_rows_empty(&missed); i++)
			{
				CedRows selected = missed;

				ced_filter_apply(scan, predicate->args[i], &selected);
				ced_rows_subtract(&missed, &selected);
			}
			if (predicate->op == CED__PREDICATE__OP__OR)
				ced_rows_subtract(keep, &missed);
			else
				*keep = missed;
			break;
		default:
			apply_leaf(scan, number, keep);
	}
}
