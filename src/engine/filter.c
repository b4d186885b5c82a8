/*
 * filter.c
 *		Judges predicates by statistics, and evaluates them where that fails.
 *
 * Comparisons arrive as ranges of keys.  String predicates run once for each
 * dictionary entry.
 */
#include "postgres.h"

#include "catalog/pg_collation_d.h"
#include "miscadmin.h"
#include "utils/fmgrprotos.h"

#include "engine/expr.h"
#include "engine/failure.h"
#include "engine/filter.h"
#include "engine/json.h"

static CedVerdict
judge_ranges(const Ced__Predicate *predicate, int64 min, int64 max)
{
	CedKeyRanges within = ced_key_ranges_within(ced_predicate_ranges(predicate), min, max);

	if (within.count == 0)
		return CED_NONE;
	return ced_key_ranges_cover(within, min, max) ? CED_ALL : CED_SOME;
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

/* Such a pattern matches nothing, and is an error for a string that gets as far as its end. */
static bool
ends_in_escape(const Ced__Predicate *predicate)
{
	const ProtobufCBinaryData *pattern = predicate->strings;
	size_t escapes = 0;

	if (predicate->op != CED__PREDICATE__OP__LIKE)
		return false;
	while (escapes < pattern->len && pattern->data[pattern->len - 1 - escapes] == '\\')
		escapes++;
	return escapes % 2 == 1;
}

static bool
entry_matches(CedScan *scan, const Ced__Predicate *predicate, CedMatches *matches, bytea *entry)
{
	switch (predicate->op)
	{
		case CED__PREDICATE__OP__LIKE:
			return is_like(scan, predicate, matches, entry);
		case CED__PREDICATE__OP__JSON_CONTAINS:
			if (matches->json == NULL)
			{
				matches->json = MemoryContextAlloc(scan->context, sizeof(CedJsonPattern));
				*matches->json = ced_json_pattern(predicate->strings);
			}
			return ced_json_contains(entry, matches->json);
		default:
			return predicate->n_strings > 0 &&
				   bsearch(
					   &(ProtobufCBinaryData){ced_entry_length(entry), (uint8 *) VARDATA(entry)},
					   predicate->strings, predicate->n_strings, sizeof(ProtobufCBinaryData),
					   ced_compare_strings) != NULL;
	}
}

/* Looks a short list up in a column's long dictionary, rather than the other way round. */
static bool
match_by_codes(CedScan *scan, const Ced__Predicate *predicate, const CedDictionary *dictionary,
			   uint8 *match)
{
	const Ced__Expr *expr = scan->spec->exprs[predicate->args[0]];
	CedColumnReader *reader;

	if (predicate->op != CED__PREDICATE__OP__TEXT_IN || expr->op != CED__EXPR__OP__COLUMN ||
		predicate->n_strings >= dictionary->count ||
		(reader = ced_scan_reader(scan, expr->column)) == NULL ||
		ced_column_dictionary(reader) != dictionary)
		return false;
	memset(match, 0, dictionary->count);
	for (size_t i = 0; i < predicate->n_strings; i++)
	{
		int code =
			ced_column_find_code(reader, predicate->strings[i].data, predicate->strings[i].len);

		if (code >= 0)
			match[code] = 1;
	}
	return true;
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
	if (!match_by_codes(scan, predicate, dictionary, matches->match))
		for (uint32 code = 0; code < count; code++)
			matches->match[code] =
				entry_matches(scan, predicate, matches, ced_dictionary_entry(dictionary, code));
	matches->before[0] = 0;
	for (uint32 code = 0, total = 0; code < count; code++)
	{
		matches->match[code] ^= predicate->negated != 0;
		total += matches->match[code];
		matches->before[code + 1] = total;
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
	CedStats bounds;
	CedVerdict verdict;

	if (predicate->op == CED__PREDICATE__OP__COMPARE || ends_in_escape(predicate) ||
		!ced_expr_bounds(scan, predicate->args[0], &bounds))
		return CED_SOME;
	if (bounds.nvalues == 0)
		return CED_NONE;
	if (predicate->op == CED__PREDICATE__OP__NOT_NULL)
		verdict = CED_ALL;
	else if (predicate->op == CED__PREDICATE__OP__RANGES)
		verdict = judge_ranges(predicate, bounds.min, bounds.max);
	else
		verdict = judge_strings(scan, number, &bounds);
	return bounds.nvalues < (uint32) scan->nrows ? Min(verdict, CED_SOME) : verdict;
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

static void
apply_ranges(const Ced__Predicate *predicate, const CedStats *stats, CedVector *vector,
			 CedRows *keep)
{
	CedKeyRanges ranges = ced_predicate_ranges(predicate);

	ced_filter_ranges(
		vector, stats != NULL ? ced_key_ranges_within(ranges, stats->min, stats->max) : ranges,
		keep);
}

static void
apply_strings(const CedMatches *matches, CedVector *vector, CedRows *keep)
{
	uint32 total = matches->before[matches->count];
	uint32 first = ced_count_up_to(matches->before + 1, matches->count, 0);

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

/* Goes by rows, because the dictionary also has the strings of those that must not fail. */
static void
apply_broken_pattern(CedScan *scan, uint32 number, CedVector *vector, CedRows *keep)
{
	const Ced__Predicate *predicate = scan->spec->predicates[number];

	if (!ced_fail_if_ahead())
		ced_foreach_row(row, keep)
			is_like(scan, predicate, &scan->matches[number], ced_vector_entry(vector, row));
	if (!predicate->negated)
		ced_rows_fill(keep, 0);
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
			int64 x = ced_comparable_key(floats, a[row]);
			int64 y = ced_comparable_key(floats, b[row]);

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
	else if (ends_in_escape(predicate))
		apply_broken_pattern(scan, number, vector, keep);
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
