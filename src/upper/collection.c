/*
 * collection.c
 *		Selects quantiles, counts distinct values, and sorts for any other aggregate.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/array.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "upper/collection.h"
#include "upper/ordering.h"

/* The rows of one group */
typedef struct Range
{
	uint32 first;
	uint32 count;
} Range;

struct CedCollection
{
	CedTransition *transition;
	CedVector **args;	 /* of a batch */
	CedVector **vectors; /* of the store's rows */
	bool skips_nulls;

	CedRowStore *store;
	uint32 *ends; /* of each group's rows; groups after these have none */
	uint32 ngroups;
	uint32 groups_capacity;

	CedOrdering *ordering;
	bool has_order; /* it has begun for these rows */

	/* For a first key that is a number */
	int64 *scratch;
	uint32 scratch_capacity;
	Range keyed; /* the floats that have been replaced by their keys */
};

static List *
sort_clauses(const Aggref *aggregate)
{
	/* DISTINCT has all the keys of ORDER BY, at its start. */
	return aggregate->aggdistinct != NIL ? aggregate->aggdistinct : aggregate->aggorder;
}

bool
ced_can_collect(const Aggref *aggregate)
{
	foreach_ptr(SortGroupClause, clause, sort_clauses(aggregate))
	{
		if (!OidIsValid(clause->sortop) ||
			!ced_can_order(clause->sortop,
						   exprType(get_sortgroupclause_expr(clause, aggregate->args))))
			return false;
	}
	return true;
}

static bool
is_quantile(Oid function)
{
	return function == F_PERCENTILE_CONT_FLOAT8_FLOAT8 ||
		   function == F_PERCENTILE_CONT__FLOAT8_FLOAT8 ||
		   function == F_PERCENTILE_DISC_FLOAT8_ANYELEMENT ||
		   function == F_PERCENTILE_DISC__FLOAT8_ANYELEMENT;
}

size_t
ced_collection_row_size(const Aggref *aggregate)
{
	Oid type = exprType((Node *) linitial_node(TargetEntry, aggregate->args)->expr);
	bool selects = is_quantile(aggregate->aggfnoid) && !ced_carrier(type).is_datum;

	return list_length(aggregate->args) * (sizeof(int64) + sizeof(bool)) +
		   (selects ? sizeof(int64) : CED_SORT_OVERHEAD);
}

CedCollection *
ced_collection_create(CedTransition *transition, const Aggref *aggregate)
{
	CedCollection *c = palloc0(sizeof(CedCollection));
	CedShape shape = {transition->nargs, transition->carriers};
	List *clauses = sort_clauses(aggregate);
	CedComparison *keys = palloc(list_length(clauses) * sizeof(CedComparison));
	Oid step = transition->core->transfn_oid;

	for (int i = 0; i < list_length(clauses); i++)
	{
		SortGroupClause *clause = list_nth(clauses, i);
		const TargetEntry *arg = get_sortgroupclause_tle(clause, aggregate->args);

		ced_comparison_init_order(&keys[i], arg->resno - 1, exprType((Node *) arg->expr),
								  clause->sortop, exprCollation((Node *) arg->expr),
								  clause->nulls_first);
	}
	c->transition = transition;
	c->args = palloc(shape.count * sizeof(CedVector *));
	c->vectors = ced_shape_vectors(&shape);
	c->skips_nulls = step == F_ORDERED_SET_TRANSITION || step == F_INT8INC_ANY;
	c->store = ced_row_store_create(shape);
	c->ends = palloc(0);
	c->scratch = palloc(0);
	c->ordering = ced_ordering_create(keys, list_length(clauses), c->store);
	return c;
}

void
ced_collection_clear(CedCollection *c)
{
	ced_row_store_keep(c->store, NULL, 0);
	c->ngroups = 0;
	c->has_order = false;
	c->keyed.count = 0;
}

static inline void
count_rows(CedCollection *c, uint32 group, uint32 count)
{
	Assert(group + 1 >= c->ngroups);
	if (group >= c->ngroups)
		c->ends = ced_reserve(c->ends, sizeof(uint32), &c->groups_capacity, group + 1);
	for (; c->ngroups <= group; c->ngroups++)
		c->ends[c->ngroups] = c->ngroups > 0 ? c->ends[c->ngroups - 1] : 0;
	c->ends[group] += count;
}

void
ced_collection_add(CedCollection *c, const CedRows *rows, const CedNumbering *numbering)
{
	CedRows taken = *rows;

	if (!ced_transition_load(c->transition, &taken, c->args))
		return;
	if (c->skips_nulls)
		ced_rows_intersect(&taken, &c->args[0]->valid);
	ced_row_store_add(c->store, c->args, &taken);
	if (numbering->nruns == 0)
		ced_foreach_row(row, &taken)
			count_rows(c, numbering->numbers[row], 1);
	for (const int *start = numbering->starts; start < numbering->starts + numbering->nruns;
		 start++)
		count_rows(c, numbering->numbers[*start], ced_kernels->count(&taken, start[0], start[1]));
}

static const uint32 *
sorted_rows(CedCollection *c, Range range)
{
	if (!c->has_order)
		ced_ordering_begin(c->ordering, c->store->count);
	c->has_order = true;
	ced_ordering_sort_runs(c->ordering, 0, range.first, range.first + range.count);
	return c->ordering->rows + range.first;
}

static void
restore_floats(CedCollection *c)
{
	int64 *words = c->store->columns[0].words + c->keyed.first;

	for (uint32 i = 0; i < c->keyed.count; i++)
		words[i] = ced_key_number(CED_FLOAT, words[i]);
	c->keyed.count = 0;
}

/* These keep -0 apart from 0, so that each value can be had back. */
static const int64 *
keys_of(CedCollection *c, Range range)
{
	int64 *words = c->store->columns[0].words + range.first;

	if (!c->ordering->keys[0].is_float || (c->keyed.count > 0 && c->keyed.first == range.first))
		return words;
	restore_floats(c);
	for (uint32 i = 0; i < range.count; i++)
		words[i] = ced_float_key(ced_bits_float(words[i]));
	c->keyed = range;
	return words;
}

/* The words at a rank and at the next, which matters only if there is one. */
static void
select_rank(CedCollection *c, Range range, uint32 rank, bool needs_next, int64 found[2])
{
	const CedComparison *key = &c->ordering->keys[0];
	const int64 *keys = keys_of(c, range);
	CedKind kind = ced_type_kind(key->carrier.type);
	int64 pair[2];

	Assert(rank + needs_next < range.count);
	c->scratch = ced_reserve(c->scratch, sizeof(int64), &c->scratch_capacity, range.count);
	ced_select_words(keys, range.count, key->descends ? range.count - 1 - rank - needs_next : rank,
					 c->scratch, pair);
	found[0] = ced_key_number(kind, pair[key->descends && needs_next]);
	found[1] = ced_key_number(kind, pair[!key->descends]);
}

static Datum
quantile(CedCollection *c, Range range, double fraction, bool interpolates)
{
	double place = fraction * (range.count - 1);
	double below = floor(place);
	int64 found[2];

	if (!interpolates)
	{
		select_rank(c, range, (uint32) Max(ceil(fraction * range.count), 1) - 1, false, found);
		return ced_word_datum(c->transition->carriers[0], found[0]);
	}
	select_rank(c, range, (uint32) below, place > below, found);
	if (place == below)
		return Float8GetDatum(ced_bits_float(found[0]));
	return Float8GetDatum(ced_bits_float(found[0]) +
						  (place - below) * (ced_bits_float(found[1]) - ced_bits_float(found[0])));
}

/* Returns false for anything unusual, which PostgreSQL's function then answers or refuses. */
static bool
find_quantiles(CedCollection *c, const Aggref *aggregate, Range range, Datum arg, Datum *result)
{
	Oid function = aggregate->aggfnoid;
	bool many = function == F_PERCENTILE_CONT__FLOAT8_FLOAT8 ||
				function == F_PERCENTILE_DISC__FLOAT8_ANYELEMENT;
	bool interpolates =
		function == F_PERCENTILE_CONT_FLOAT8_FLOAT8 || function == F_PERCENTILE_CONT__FLOAT8_FLOAT8;
	ArrayType *array = many ? DatumGetArrayTypeP(arg) : NULL;
	int count = many ? ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array)) : 1;
	const double *fractions =
		many ? (double *) ((char *) array + ARR_OVERHEAD_NONULLS(ARR_NDIM(array)))
			 : (double *) &arg;
	Datum *values = palloc(count * sizeof(Datum));
	Oid type = get_element_type(aggregate->aggtype);
	int16 length;
	bool by_value;
	char alignment;

	if (!is_quantile(function) || c->transition->carriers[0].is_datum || count == 0 ||
		(many && ARR_HASNULL(array)))
		return false;
	for (int i = 0; i < count; i++)
	{
		if (!(fractions[i] >= 0 && fractions[i] <= 1))
			return false;
		*result = values[i] = quantile(c, range, fractions[i], interpolates);
	}
	if (!many)
		return true;
	get_typlenbyvalalign(type, &length, &by_value, &alignment);
	*result =
		PointerGetDatum(construct_md_array(values, NULL, ARR_NDIM(array), ARR_DIMS(array),
										   ARR_LBOUND(array), type, length, by_value, alignment));
	return true;
}

static bool
rows_are_equal(const CedCollection *c, uint32 a, uint32 b)
{
	for (int i = 0; i < c->ordering->nkeys; i++)
	{
		CedComparison *key = &c->ordering->keys[i];
		const CedStoredColumn *column = &c->store->columns[key->column];

		if (ced_stored_isnull(column, a) != ced_stored_isnull(column, b) ||
			!ced_words_equal(key, column->words[a], column->words[b]))
			return false;
	}
	return true;
}

/* Among values that are as frequent, the first in the order wins. */
static Datum
find_mode(CedCollection *c, Range range)
{
	const uint32 *rows = sorted_rows(c, range);
	CedCarrier carrier = c->transition->carriers[0];
	const int64 *words = c->store->columns[0].words;
	uint32 best = 0;
	uint32 most = 0;

	for (uint32 start = 0, end; range.count - start > most; start = end)
	{
		for (end = start + 1; end < range.count && (words[rows[end - 1]] == words[rows[end]] ||
													rows_are_equal(c, rows[start], rows[end]));)
			end++;
		best = end - start > most ? rows[start] : best;
		most = Max(most, end - start);
	}
	return datumCopy(ced_word_datum(carrier, words[best]), carrier.by_value, carrier.length);
}

/* In a hash set whose free slots hold the first value. */
static int64
count_distinct_numbers(CedCollection *c, Range range)
{
	const int64 *words = c->store->columns[0].words + range.first;
	bool is_float = c->ordering->keys[0].is_float;
	int64 first = ced_plain_word(is_float, words[0]);
	uint64 nslots = (uint64) range.count * 2;
	int64 count = 1;
	int64 *slots;

	slots = c->scratch = ced_reserve(c->scratch, sizeof(int64), &c->scratch_capacity, nslots);
	for (uint64 i = 0; i < nslots; i++)
		slots[i] = first;
	for (uint32 i = 1; i < range.count; i++)
	{
		int64 word = ced_plain_word(is_float, words[i]);
		uint64 at = (ced_hash_word(ced_hash_word(0, word), 0) >> 32) * nslots >> 32;

		if (words[i] == words[i - 1])
			continue;
		while (slots[at] != word && slots[at] != first)
			at = at + 1 < nslots ? at + 1 : 0;
		if (word == first)
			continue;
		count += slots[at] != word;
		slots[at] = word;
	}
	return count;
}

/* An aggregate WITHIN GROUP sorts for itself. */
static NullableDatum
call_functions(CedCollection *c, const Aggref *aggregate, Range range, const NullableDatum *direct)
{
	const uint32 *rows =
		aggregate->aggkind == AGGKIND_NORMAL && range.count > 0 ? sorted_rows(c, range) : NULL;
	MemoryContext caller = CurrentMemoryContext;
	AggStatePerGroupData state;
	NullableDatum result;

	ced_transition_begin(c->transition, &state);
	for (uint32 done = 0; done < range.count; done += CED_PAGE_ROWS)
	{
		int count = (int) Min(range.count - done, CED_PAGE_ROWS);
		CedRows taken;

		ced_rows_fill(&taken, count);
		for (uint32 i = Max(done, 1); aggregate->aggdistinct != NIL && i < done + count; i++)
			if (rows != NULL && rows_are_equal(c, rows[i - 1], rows[i]))
				ced_bit_clear(taken.words, i - done);
		ced_row_store_read(c->store, rows != NULL ? rows + done : NULL, range.first + done, count,
						   c->vectors);
		MemoryContextSwitchTo(c->transition->node->tmpcontext->ecxt_per_tuple_memory);
		ced_transition_add(c->transition, c->vectors, &taken, NULL, &state);
		MemoryContextSwitchTo(caller);
		ResetExprContext(c->transition->node->tmpcontext);
	}
	result = ced_transition_finish(c->transition, aggregate, &state, direct);
	ReScanExprContext(c->transition->memory);
	return result;
}

NullableDatum
ced_collection_finish(CedCollection *c, const Aggref *aggregate, uint32 group,
					  const NullableDatum *direct)
{
	Range range = {0, 0};
	Datum result = 0;

	if (group < c->ngroups)
	{
		range.first = group > 0 ? c->ends[group - 1] : 0;
		range.count = c->ends[group] - range.first;
	}
	if (range.count > 0 && list_length(aggregate->aggdirectargs) == 1 && !direct[0].isnull &&
		find_quantiles(c, aggregate, range, direct[0].value, &result))
		return (NullableDatum){result, false};
	restore_floats(c);
	if (range.count > 0 && aggregate->aggfnoid == F_MODE)
		return (NullableDatum){find_mode(c, range), false};
	if (range.count > 0 && aggregate->aggfnoid == F_COUNT_ANY && aggregate->aggdistinct != NIL &&
		!c->transition->carriers[0].is_datum)
		return (NullableDatum){Int64GetDatum(count_distinct_numbers(c, range)), false};
	return call_functions(c, aggregate, range, direct);
}
